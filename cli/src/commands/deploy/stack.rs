//! `tidegate stack`: how to deploy a stack, for someone who has only this program.

use anyhow::Result;

use crate::{
    backend::VERSION,
    output::{Exit, Output},
};

pub fn run(output: Output) -> Result<Exit> {
    let archive = format!("tidegate-stack-{VERSION}-x86_64.tar.gz");
    let commands = [
        "aws cloudformation package --template-file infra/template.yaml --s3-bucket YOUR_BUCKET \
         --output-template-file packaged.yaml",
        "aws cloudformation deploy --template-file packaged.yaml --stack-name tidegate \
         --capabilities CAPABILITY_IAM",
        "export TIDEGATE_STACK=tidegate",
        "tidegate apply PATH",
    ];
    let result =
        serde_json::json!({ "version": VERSION, "archive": archive, "commands": commands });
    output.finish(&result, || {
        format!(
            "`run` and `serve` need nothing more. To run on AWS, deploy the stack of version {VERSION}.\n\n\
             1. Get its template and functions, which are not part of this program. Either unpack\n   \
             {archive} from the release, or in the source of that version run\n   \
             infra/build-functions\n\n\
             2. In that folder, with the AWS CLI and an S3 bucket of yours:\n   {}\n\n\
             docs/deploying.md there has the parameters, Terraform, CDK and a local emulator.\n\
             The stack is tested on that emulator, and has not yet run on live AWS.",
            commands.join("\n   ")
        )
    })
}
