"""Starts ministack, corrected where it differs from AWS in ways that matter to Tidegate."""

import json
import os
import re
import shutil
import signal
import socketserver
import threading
import time
import uuid
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from ministack import app
from ministack.core import iam_actions, iam_evaluator
from ministack.services import athena, lambda_svc, sns

# AWS authorizes a batch call as the single-message action.
BATCH_ACTIONS = {
    "sqs:SendMessageBatch": "sqs:SendMessage",
    "sqs:DeleteMessageBatch": "sqs:DeleteMessage",
    "sqs:ChangeMessageVisibilityBatch": "sqs:ChangeMessageVisibility",
    "sns:PublishBatch": "sns:Publish",
}
CONCURRENT_DELIVERIES = 4
# Before each of the three tries. Lambda waits minutes.
DELIVERY_WAITS_S = (0, 1, 2)


def authorize_batches_as_aws_does() -> None:
    extract = iam_actions.extract_iam_action

    def action(*request: Any) -> Any:
        name = extract(*request)
        return BATCH_ACTIONS.get(name, name)

    iam_actions.extract_iam_action = action


def authorize_launches_as_aws_does() -> None:
    """The emulator calls any read of a function GetFunction, and forgets a query's workgroup."""
    lambda_action, resource = iam_actions._lambda_action, iam_actions.extract_resource_arn
    reads = {
        "configuration": "GetFunctionConfiguration",
        "event-invoke-config": "GetFunctionEventInvokeConfig",
    }

    def action(method: str, path: str) -> Any:
        read = reads.get(path.rsplit("/", 1)[-1]) if method == "GET" else None
        return read or lambda_action(method, path)

    def arn(service: str, method: str, path: str, headers: Any, body: bytes, *more: Any) -> Any:
        if service == "athena":
            query = athena._executions.get(json.loads(body).get("QueryExecutionId"))
            body = json.dumps({"WorkGroup": query["WorkGroup"]}).encode() if query else body
        return resource(service, method, path, headers, body, *more)

    iam_actions._lambda_action, iam_actions.extract_resource_arn = action, arn


def partition_keys(request: Any) -> Iterator[str]:
    """The values of `pk` in a request's keys and items, and of `:pk` in a query."""
    if isinstance(request, dict):
        for name, value in request.items():
            if name in ("pk", ":pk") and isinstance(value, dict) and "S" in value:
                yield value["S"]
            else:
                yield from partition_keys(value)
    elif isinstance(request, list):
        for value in request:
            yield from partition_keys(value)


def enforce_leading_keys() -> None:
    """Without this key, a policy that limits a role to some partitions allows them all."""
    context = iam_actions.dynamodb_service_context

    def with_keys(body: bytes) -> dict[str, Any]:
        try:
            keys = list(partition_keys(json.loads(body)))
        except ValueError:
            keys = []
        return {**context(body), "dynamodb:LeadingKeys": keys}

    iam_actions.dynamodb_service_context = with_keys


def name_sessions_by_their_role() -> None:
    """On AWS, aws:PrincipalArn is the role's ARN, not the session's."""
    resolve = iam_evaluator._resolve_condition_key

    def by_role(key: str, context: Any) -> Any:
        value = resolve(key, context)
        if key.lower() == "aws:principalarn" and isinstance(value, str):
            return re.sub(r":sts::(\d+):assumed-role/([^/]+)/.*", r":iam::\1:role/\2", value)
        return value

    iam_evaluator._resolve_condition_key = by_role


def queue_deliveries_to_functions() -> None:
    """Lambda queues a burst from SNS, retries, and keeps what fails. The emulator drops it."""
    turns: dict[str, threading.Semaphore] = {}

    def queued(arn: str, envelope: str, _topic: str, subscription: str, *_: Any) -> None:
        function, _config, name = lambda_svc._get_func_record_for_ref(arn)
        if not function:
            return
        record = {"EventSource": "aws:sns", "EventSubscriptionArn": subscription}
        event = {"Records": [{**record, "EventVersion": "1.0", "Sns": json.loads(envelope)}]}
        for wait_s in DELIVERY_WAITS_S:
            time.sleep(wait_s)
            with turns.setdefault(arn, threading.Semaphore(CONCURRENT_DELIVERIES)):
                result = lambda_svc._execute_function_with_config_scope(function, event)
            if not result.get("error"):
                return
        for config in function.get("event_invoke_configs", {}).values():
            if target := config.get("DestinationConfig", {}).get("OnFailure", {}).get("Destination"):
                lambda_svc._route_async_failure(target, name, event, result)

    sns._deliver_to_lambda = queued


def deliver_successes_to_destinations() -> None:
    """The emulator sends only an asynchronous call's failure to the function's destination."""
    invoke, execute = lambda_svc.invoke_async_with_retry, lambda_svc._execute_function
    # The emulator copies the context to the thread that makes the call.
    asynchronous: ContextVar[Any] = ContextVar("asynchronous", default=None)

    def invoked(function: dict[str, Any], event: Any) -> None:
        asynchronous.set(event)
        invoke(function, event)

    def executed(function: dict[str, Any], event: Any, *more: Any, **options: Any) -> Any:
        result = execute(function, event, *more, **options)
        configs = function.get("event_invoke_configs") or {}
        config = function.get("event_invoke_config") or configs.get("$LATEST") or {}
        topic = config.get("DestinationConfig", {}).get("OnSuccess", {}).get("Destination")
        if asynchronous.get() is event and topic in sns._topics and not result.get("error"):
            arn, request = function["config"]["FunctionArn"], str(uuid.uuid4())
            record = {
                "timestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
                "requestContext": {"requestId": request, "functionArn": arn, "condition": "Success"},
                "requestPayload": event,
                "responsePayload": result.get("body"),
            }
            sns._fanout(topic, request, json.dumps(record), "", "", {})
        return result

    lambda_svc.invoke_async_with_retry, lambda_svc._execute_function = invoked, executed


def stop_with(owner: int) -> None:
    """Ends this process group, the functions included, once the owner is gone."""
    while True:
        time.sleep(0.5)
        try:
            os.kill(owner, 0)
        except ProcessLookupError:
            shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)
            os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    # Nagle's algorithm would stall every invocation for 40 ms.
    socketserver.StreamRequestHandler.disable_nagle_algorithm = True
    authorize_batches_as_aws_does()
    authorize_launches_as_aws_does()
    enforce_leading_keys()
    name_sessions_by_their_role()
    queue_deliveries_to_functions()
    deliver_successes_to_destinations()
    if owner := os.environ.get("TIDEGATE_LOCAL_STACK_OWNER"):
        threading.Thread(target=stop_with, args=(int(owner),), daemon=True).start()
    app.main()


if __name__ == "__main__":
    main()
