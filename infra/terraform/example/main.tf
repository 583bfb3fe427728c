# A stack named `analytics`, and a role for workers on Fargate. The region and the credentials come
# from your profile. Run infra/build-functions first.

variable "functions_dir" {
  description = "The folder with the functions' zip files."
  type        = string
  default     = "../../../target/lambda"
}

module "tidegate" {
  source = "./.."

  name          = "analytics"
  functions_dir = var.functions_dir
}

resource "aws_iam_role" "worker" {
  name_prefix = "analytics-workers-"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ecs-tasks.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "worker" {
  role       = aws_iam_role.worker.name
  policy_arn = module.tidegate.worker_policy_arn
}

output "tidegate" {
  description = "Every output of the stack."
  value       = module.tidegate
}
