locals {
  alarms = merge(
    {
      inbox-behind = {
        description = "The scheduler is ten minutes behind. Look at its log and at the table's throttling."
        namespace   = "AWS/SQS"
        metric      = "ApproximateAgeOfOldestMessage"
        dimensions  = { QueueName = aws_sqs_queue.live["inbox"].name }
        statistic   = "Maximum"
        above       = 600
      }
      drift-failing = {
        description = "The drift check failed. Look at its log."
        namespace   = "AWS/Lambda"
        metric      = "Errors"
        dimensions  = { FunctionName = aws_lambda_function.this["drift"].function_name }
        statistic   = "Sum"
        above       = 0
      }
    },
    {
      for name in ["events", "inbox", "launch"] : "${name}-dead-letters" => {
        description = "Messages could not be handled. Run tidegate doctor."
        namespace   = "AWS/SQS"
        metric      = "ApproximateNumberOfMessagesVisible"
        dimensions  = { QueueName = aws_sqs_queue.dead[name].name }
        statistic   = "Maximum"
        above       = 0
      }
    },
  )
}

resource "aws_cloudwatch_metric_alarm" "too_high" {
  for_each = local.alarms

  alarm_name          = "${var.name}-${each.key}"
  alarm_description   = each.value.description
  namespace           = each.value.namespace
  metric_name         = each.value.metric
  dimensions          = each.value.dimensions
  statistic           = each.value.statistic
  period              = 300
  evaluation_periods  = 1
  comparison_operator = "GreaterThanThreshold"
  threshold           = each.value.above
  treat_missing_data  = "notBreaching"
  alarm_actions       = [aws_sns_topic.alerts.arn]
}

resource "aws_cloudwatch_metric_alarm" "tick" {
  alarm_name          = "${var.name}-tick-stopped"
  alarm_description   = "The scheduler has not run for ten minutes. Run tidegate doctor."
  namespace           = "AWS/Lambda"
  metric_name         = "Invocations"
  dimensions          = { FunctionName = aws_lambda_function.this["scheduler"].function_name }
  statistic           = "Sum"
  period              = 300
  evaluation_periods  = 2
  comparison_operator = "LessThanThreshold"
  threshold           = 1
  treat_missing_data  = "breaching"
  alarm_actions       = [aws_sns_topic.alerts.arn]
}
