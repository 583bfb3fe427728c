//! A loopback proxy before the emulator. It counts requests, and can make them fail as AWS does.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use tidegate_aws::signed::{Method, Request, Service, SignedClient};

use crate::{
    Background, Emulator, Role, TestStack, block_on,
    provisioned::{Admission, ProvisionedTable, reads},
};

const JSON: &str = "application/x-amz-json-1.0";

#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// By service and action, such as `sqs:SendMessage`.
    pub requests: BTreeMap<String, u64>,
    /// The capacity that the table says its writes consumed, and that its reads did by their sizes.
    pub write_units: f64,
    pub read_units: f64,
    pub throttled: u64,
    pub cancelled: u64,
    pub dropped: u64,
}

impl Counts {
    pub fn starting_with(&self, prefix: &str) -> u64 {
        self.requests
            .iter()
            .filter(|(action, _)| action.starts_with(prefix))
            .map(|(_, count)| count)
            .sum()
    }
}

struct Shared {
    client: SignedClient,
    counts: Counts,
    random: fastrand::Rng,
    /// How many requests in a thousand meet each fault.
    faults_per_mille: u32,
    table: Option<ProvisionedTable>,
    latency: Duration,
    json_calls: Vec<Value>,
}

/// It listens until the test binary ends.
pub struct Proxy {
    endpoint: String,
    shared: Arc<Mutex<Shared>>,
}

impl Proxy {
    /// Stands between the stack's functions and the table, the queues and the topics.
    pub fn before(stack: &TestStack) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("listen on loopback");
        let endpoint = format!("http://{}", listener.local_addr().expect("have an address"));
        let client = SignedClient::new(&Emulator::get().root.config());
        reroute_functions(&client, stack, &endpoint);
        let counts = Counts::default();
        let random = fastrand::Rng::with_seed(4);
        let (latency, json_calls) = (Duration::ZERO, Vec::new());
        let shared = Shared {
            client,
            counts,
            random,
            faults_per_mille: 0,
            table: None,
            latency,
            json_calls,
        };
        let shared = Arc::new(Mutex::new(shared));
        let serving = shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = serving.clone();
                thread::spawn(move || serve(&stream, &shared));
            }
        });
        Self { endpoint, shared }
    }

    /// Starts a `tidegate worker` whose calls all come through here.
    pub fn worker(&self, stack: &TestStack, arguments: &str) -> Background {
        let mut command = self.cli(stack, Role::Worker, &format!("worker {arguments}"));
        Background::spawn(command.stdout(Stdio::null()).stderr(Stdio::null()))
    }

    /// The CLI, with all its calls coming through here.
    pub fn cli(&self, stack: &TestStack, role: Role, arguments: &str) -> Command {
        let mut command = stack.cli(role, arguments);
        command.env("AWS_ENDPOINT_URL", &self.endpoint);
        command
    }

    /// From now on the stack's table has so many units a second, and none saved up.
    pub fn provision(&self, stack: &TestStack, read_units: u32, write_units: u32) {
        let table = ProvisionedTable::new(stack.output("TableName"), read_units, write_units);
        self.shared.lock().expect("no panic while locked").table = Some(table);
    }

    pub fn set_faults(&self, per_mille: u32) {
        self.shared.lock().expect("no panic while locked").faults_per_mille = per_mille;
    }

    /// From now on each call takes this much longer to have its effect.
    pub fn set_latency(&self, latency: Duration) {
        self.shared.lock().expect("no panic while locked").latency = latency;
    }

    /// Every call to DynamoDB and SQS so far, in the form that the stand-ins' checker takes.
    pub fn json_calls(&self) -> Vec<Value> {
        self.shared.lock().expect("no panic while locked").json_calls.clone()
    }

    /// The counts since the last call.
    pub fn take_counts(&self) -> Counts {
        std::mem::take(&mut self.shared.lock().expect("no panic while locked").counts)
    }
}

fn reroute_functions(client: &SignedClient, stack: &TestStack, endpoint: &str) {
    let call = |request: Request| {
        block_on(client.send_retrying(&request, "reroute a function")).expect("reach Lambda").json()
    };
    let listed =
        call(Request::new(Service::LAMBDA, Method::GET, "/2015-03-31/functions?MaxItems=10000"));
    let table = format!("\"{}\"", stack.output("TableName"));
    let mut rerouted = 0;
    for function in listed["Functions"].as_array().into_iter().flatten() {
        let mut environment = function["Environment"].clone();
        if environment["Variables"]["TIDEGATE_OUTPUTS"]
            .as_str()
            .is_some_and(|outputs| outputs.contains(&table))
        {
            for service in ["DYNAMODB", "SQS", "SNS"] {
                environment["Variables"][format!("AWS_ENDPOINT_URL_{service}")] = endpoint.into();
            }
            let path = format!(
                "/2015-03-31/functions/{}/configuration",
                function["FunctionName"].as_str().unwrap_or_default()
            );
            call(
                Request::new(Service::LAMBDA, Method::PUT, path)
                    .json(&json!({"Environment": environment})),
            );
            rerouted += 1;
        }
    }
    assert_eq!(rerouted, 6, "the stack has six functions");
}

/// Returning closes the connection, which is how a reply is dropped.
fn serve(stream: &TcpStream, shared: &Mutex<Shared>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    loop {
        let call = Call::read(&mut reader)?;
        let action = call.action();
        let (client, latency, throttle, cancel, drop_reply) = {
            let shared = &mut *shared.lock().expect("no panic while locked");
            let [throttle, cancel, drop_reply] =
                [(); 3].map(|()| shared.random.u32(..1000) < shared.faults_per_mille);
            let throttle = throttle && action.starts_with("dynamodb:");
            // Transactions are so few that chance alone often cancels none.
            let cancel = cancel || shared.faults_per_mille > 0 && shared.counts.cancelled == 0;
            let cancel = cancel && !throttle && action == "dynamodb:TransactWriteItems";
            // A lost receipt only makes a job wait for the queue's visibility timeout.
            let drop_reply = drop_reply && !throttle && !cancel && action != "sqs:ReceiveMessage";
            *shared.counts.requests.entry(action.clone()).or_default() += 1;
            shared.json_calls.extend(call.as_json(&action));
            shared.counts.throttled += u64::from(throttle);
            shared.counts.cancelled += u64::from(cancel);
            shared.counts.dropped += u64::from(drop_reply);
            (shared.client.clone(), shared.latency, throttle, cancel, drop_reply)
        };
        // A receive is already waiting when its message comes, so its effect is its reply.
        let is_receive = action == "sqs:ReceiveMessage";
        thread::sleep(if is_receive { Duration::ZERO } else { latency });
        if throttle || cancel {
            refuse(stream, cancel.then_some("TransactionConflict"))?;
            continue;
        }
        if !action.starts_with("dynamodb:") {
            let reply = call.pass_on()?;
            thread::sleep(if is_receive { latency } else { Duration::ZERO });
            return if drop_reply { Ok(()) } else { (&mut &*stream).write_all(&reply) };
        }
        match call_table(&call, &client, shared)? {
            Some(_) if drop_reply => return Ok(()),
            Some((status, reply)) => respond(stream, status, reply.to_string().as_bytes())?,
            None => {
                let is_transaction = action == "dynamodb:TransactWriteItems";
                refuse(stream, is_transaction.then_some("ProvisionedThroughputExceeded"))?;
            }
        }
    }
}

/// The status and the reply, unless the table lacks the capacity.
fn call_table(
    call: &Call,
    client: &SignedClient,
    shared: &Mutex<Shared>,
) -> io::Result<Option<(u16, Value)>> {
    let lock = || shared.lock().expect("no panic while locked");
    let target = call.header("x-amz-target").unwrap_or_default();
    let action = target.rsplit('.').next().unwrap_or_default();
    let mut body: Value = serde_json::from_slice(&call.body)?;
    let admission = lock().table.as_mut().map(|table| table.admit(action, &mut body));
    let unprocessed = match admission {
        Some(Admission::Throttled) => {
            lock().counts.throttled += 1;
            return Ok(None);
        }
        Some(Admission::Admitted { unprocessed }) => unprocessed,
        None => Vec::new(),
    };
    // The change breaks its signature, so the table sees it as root's.
    body["ReturnConsumedCapacity"] = "TOTAL".into();
    let request = Request::target(Service::DYNAMODB, target, &body).header("content-type", JSON);
    let response = block_on(client.send(&request)).map_err(io::Error::other)?;
    let mut reply = response.json();
    let shared = &mut *lock();
    count_capacity(action, &body, &reply, &mut shared.counts);
    if let Some(table) = shared.table.as_mut().filter(|_| response.status == 200) {
        table.settle(&body, &mut reply, &unprocessed);
    }
    Ok(Some((response.status, reply)))
}

/// One HTTP request.
struct Call {
    head: Vec<String>,
    body: Vec<u8>,
}

impl Call {
    fn read(reader: &mut impl BufRead) -> io::Result<Self> {
        let lines =
            reader.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let mut call = Self { head: lines.collect::<io::Result<_>>()?, body: Vec::new() };
        let length = call.header("content-length").and_then(|length| length.parse().ok());
        reader.take(length.ok_or(io::ErrorKind::UnexpectedEof)?).read_to_end(&mut call.body)?;
        Ok(call)
    }

    fn header(&self, name: &str) -> Option<&str> {
        let mut pairs = self.head.iter().filter_map(|line| line.split_once(':'));
        pairs.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    fn action(&self) -> String {
        let service = self
            .header("authorization")
            .and_then(|scope| scope.split('/').nth(3))
            .unwrap_or_default();
        let target = self.header("x-amz-target").and_then(|target| target.rsplit('.').next());
        let is_fifo = String::from_utf8_lossy(&self.body).contains("MessageGroupId=");
        let action = target.unwrap_or(match service {
            "sns" if is_fifo => "PublishFifo",
            "sns" => "Publish",
            _ => "Invoke",
        });
        format!("{service}:{action}")
    }

    fn as_json(&self, action: &str) -> Option<Value> {
        let (service, operation) = action.split_once(':')?;
        let headers = ["x-amz-target", "content-type"].map(|name| (name, self.header(name)));
        let [method, url, ..] = Vec::from_iter(self.head.first()?.split(' '))[..] else {
            return None;
        };
        ["dynamodb", "sqs"].contains(&service).then(|| {
            json!({"call": {
                "service": service, "operation": operation, "method": method, "url": url,
                "headers": Value::from_iter(headers), "body": String::from_utf8_lossy(&self.body),
            }})
        })
    }

    /// Sends it under its own signature, and returns the whole reply, which ends the connection.
    fn pass_on(&self) -> io::Result<Vec<u8>> {
        let mut emulator =
            TcpStream::connect(Emulator::get().root.endpoint.trim_start_matches("http://"))?;
        let head = format!("{}\r\nconnection: close\r\n\r\n", self.head.join("\r\n"));
        emulator.write_all(&[head.as_bytes(), &self.body].concat())?;
        let mut reply = Vec::new();
        emulator.read_to_end(&mut reply).map(|_| reply)
    }
}

fn count_capacity(action: &str, request: &Value, reply: &Value, counts: &mut Counts) {
    let consumed = &reply["ConsumedCapacity"];
    let tables = consumed.as_array().map_or(std::slice::from_ref(consumed), Vec::as_slice);
    let units: f64 = tables.iter().filter_map(|table| table["CapacityUnits"].as_f64()).sum();
    if ["Write", "Put", "Delete"].iter().any(|verb| action.contains(verb)) {
        counts.write_units += units;
    }
    // The emulator says one unit for a read of any size.
    let read_units = reads(request, reply).into_iter().map(|bytes| bytes.div_ceil(4096).max(1));
    counts.read_units += read_units.sum::<usize>() as f64;
}

/// Cancels a transaction with that code, or else throttles the request.
fn refuse(stream: &TcpStream, cancellation: Option<&str>) -> io::Result<()> {
    let kind = if cancellation.is_some() {
        "TransactionCanceledException"
    } else {
        "ProvisionedThroughputExceededException"
    };
    let body = json!({
        "__type": format!("com.amazonaws.dynamodb.v20120810#{kind}"),
        "message": "refused by the test's proxy",
        "CancellationReasons": [{"Code": cancellation}],
    });
    respond(stream, 400, body.to_string().as_bytes())
}

fn respond(mut stream: &TcpStream, status: u16, body: &[u8]) -> io::Result<()> {
    let head = format!(
        "HTTP/1.1 {status} Proxied\r\ncontent-type: {JSON}\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    stream.write_all(&[head.as_bytes(), body].concat())
}
