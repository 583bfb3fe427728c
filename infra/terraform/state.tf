data "aws_caller_identity" "this" {}
data "aws_partition" "this" {}
data "aws_region" "this" {}

# Terraform does not remember a variable's last value, as CloudFormation does a parameter's. So where
# billing_mode is unset, the table is asked. Reading one that does not exist is an error, hence the list.
data "aws_dynamodb_tables" "all" {
  count = local.keeps_mode ? 1 : 0
}

data "aws_dynamodb_table" "deployed" {
  count = local.keeps_mode ? (contains(coalesce(data.aws_dynamodb_tables.all[0].names, []), local.own_table_name) ? 1 : 0) : 0

  name = local.own_table_name
}

locals {
  own_table_name = "${var.name}-table"
  keeps_mode     = var.billing_mode == null && var.existing_table_name == ""
  billing_mode   = coalesce(var.billing_mode, one(data.aws_dynamodb_table.deployed[*].billing_mode), "PAY_PER_REQUEST")

  account     = data.aws_caller_identity.this.account_id
  provisioned = local.billing_mode == "PROVISIONED"
  table_name  = var.existing_table_name == "" ? aws_dynamodb_table.this[0].name : var.existing_table_name
  table_arn   = "arn:${data.aws_partition.this.partition}:dynamodb:${data.aws_region.this.region}:${local.account}:table/${local.table_name}"

  # No count depends on these, so the key can be made in the same apply as the stack.
  key  = var.kms_key_arn == "" ? null : var.kms_key_arn
  keys = compact([var.kms_key_arn])

  # A FIFO topic has no free allowance. With a key, it would deliver nothing unless the key's policy admits SNS.
  uses_results_topic = !local.provisioned && var.kms_key_arn == ""

  outputs = jsonencode({
    TableName                = local.table_name
    EventsTopicArn           = aws_sns_topic.events.arn
    ResultsTopicArn          = local.uses_results_topic ? aws_sns_topic_subscription.results[0].topic_arn : ""
    AlertsTopicArn           = aws_sns_topic.alerts.arn
    InboxQueueUrl            = aws_sqs_queue.live["inbox"].url
    WorkQueueUrl             = aws_sqs_queue.live["work"].url
    MessageQueueUrl          = aws_sqs_queue.live["messages"].url
    LaunchQueueUrl           = aws_sqs_queue.live["launch"].url
    EventsDeadLetterQueueUrl = aws_sqs_queue.dead["events"].url
    InboxDeadLetterQueueUrl  = aws_sqs_queue.dead["inbox"].url
    LaunchDeadLetterQueueUrl = aws_sqs_queue.dead["launch"].url
    BundlesBucket            = aws_s3_bucket.bundles.bucket
    LeaseFunctionName        = "${var.name}-lease"
    DriftFunctionName        = "${var.name}-drift"
    StackName                = var.name
    HttpsAlertFormat         = var.https_alert_format
    Version                  = "0.2.0"
  })
}

resource "aws_dynamodb_table" "this" {
  # checkov:skip=CKV_AWS_28:Backups have no free allowance; point_in_time_recovery turns them on.
  # checkov:skip=CKV_AWS_119:It is encrypted with AWS's own key. A customer key is billed monthly; kms_key_arn sets one.
  # checkov:skip=CKV2_AWS_16:Auto scaling would leave the free allowance; use billing_mode instead.
  count = var.existing_table_name == "" ? 1 : 0

  name           = local.own_table_name
  billing_mode   = local.billing_mode
  read_capacity  = local.provisioned ? var.read_capacity_units : null
  write_capacity = local.provisioned ? var.write_capacity_units : null
  hash_key       = "pk"
  range_key      = "sk"
  tags           = var.tags

  # Terraform has no "retain": this makes `destroy` leave the table, with an error.
  deletion_protection_enabled = true

  attribute {
    name = "pk"
    type = "S"
  }

  attribute {
    name = "sk"
    type = "S"
  }

  ttl {
    attribute_name = "exp"
    enabled        = true
  }

  point_in_time_recovery {
    enabled = var.point_in_time_recovery
  }

  dynamic "server_side_encryption" {
    for_each = local.keys

    content {
      enabled     = true
      kms_key_arn = server_side_encryption.value
    }
  }
}

# Written only while a worker cannot get a renewal from the lease function. It is on demand in every
# mode: it must take writes when the main table cannot, and it costs nothing at rest.
resource "aws_dynamodb_table" "lease_extensions" {
  # checkov:skip=CKV_AWS_28:An extension is of use for minutes, so a backup restores nothing of value.
  # checkov:skip=CKV_AWS_119:It is encrypted with AWS's own key. A customer key is billed monthly; kms_key_arn sets one.
  name         = "${var.name}-lease-extensions"
  billing_mode = "PAY_PER_REQUEST"
  hash_key     = "pk"
  range_key    = "sk"
  tags         = var.tags

  attribute {
    name = "pk"
    type = "S"
  }

  attribute {
    name = "sk"
    type = "S"
  }

  ttl {
    attribute_name = "exp"
    enabled        = true
  }

  dynamic "server_side_encryption" {
    for_each = local.keys

    content {
      enabled     = true
      kms_key_arn = server_side_encryption.value
    }
  }
}

# Projects' code is at bundles/NAMESPACE/HASH.zip.
resource "aws_s3_bucket" "bundles" {
  # checkov:skip=CKV_AWS_18:Access logs need a second bucket; CloudTrail can record the same.
  # checkov:skip=CKV_AWS_21:A bundle is named by its hash, so it has only one version.
  # checkov:skip=CKV_AWS_144:The stack is in one region, and a deploy uploads a bundle again.
  # checkov:skip=CKV2_AWS_62:Nothing waits for an upload.
  bucket_prefix = "${lower(substr(var.name, 0, 27))}-bundles-"
  force_destroy = true
  tags          = var.tags
}

resource "aws_s3_bucket_public_access_block" "bundles" {
  bucket                  = aws_s3_bucket.bundles.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

# AES256 is what a bucket has anyway.
resource "aws_s3_bucket_server_side_encryption_configuration" "bundles" {
  bucket = aws_s3_bucket.bundles.id

  rule {
    bucket_key_enabled = local.key != null

    apply_server_side_encryption_by_default {
      sse_algorithm     = local.key == null ? "AES256" : "aws:kms"
      kms_master_key_id = local.key
    }
  }
}

resource "aws_s3_bucket_lifecycle_configuration" "bundles" {
  # checkov:skip=CKV_AWS_300:Tidegate writes each object in one request, so no multipart upload is left unfinished.
  bucket = aws_s3_bucket.bundles.id

  rule {
    id     = "attempts"
    status = "Enabled"

    filter {
      prefix = "attempts/"
    }

    expiration {
      days = 15
    }
  }
}

resource "aws_s3_bucket_policy" "bundles" {
  bucket = aws_s3_bucket.bundles.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Deny"
      Principal = "*"
      Action    = "s3:*"
      Resource  = [aws_s3_bucket.bundles.arn, "${aws_s3_bucket.bundles.arn}/*"]
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    }]
  })

  # S3 can refuse one of two such changes that it gets at once.
  depends_on = [aws_s3_bucket_public_access_block.bundles]
}

resource "aws_cloudwatch_log_group" "jobs" {
  # checkov:skip=CKV_AWS_338:The history is in the table; log_retention_days can keep logs for a year.
  name              = "/tidegate/${var.name}/jobs"
  retention_in_days = var.log_retention_days
  kms_key_id        = local.key
  tags              = var.tags
}

# How `--stack NAME` finds everything else.
resource "aws_ssm_parameter" "outputs" {
  # checkov:skip=CKV_AWS_337:It holds names and addresses, and no secret.
  # checkov:skip=CKV2_AWS_34:It holds names and addresses, and no secret.
  name           = "/tidegate/${var.name}"
  type           = "String"
  insecure_value = local.outputs
  tags           = var.tags

  # In an upgrade, workers must not learn of the results topic before the scheduler can read it.
  depends_on = [aws_lambda_function.this]
}
