AWSTemplateFormatVersion: "2010-09-09"
Description: The function that Tidegate's smoke test runs, and a queue that hears the result.

Parameters:
  EventsTopicArn:
    Type: String
    Description: The Tidegate stack's output of the same name.

Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}
      Policies:
        - PolicyName: report
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: sns:Publish, Resource: !Ref EventsTopicArn}

  Function:
    Type: AWS::Lambda::Function
    Properties:
      FunctionName: tidegate-smoke
      Role: !GetAtt Role.Arn
      Runtime: python3.13
      Handler: index.handler
      # Lambda would take the chain for a loop, and drop it after about 16 jobs.
      RecursiveLoop: Allow
      Code:
        ZipFile: |
          def handler(event, context):
              return {"count": event["count"] + 1}

  Destinations:
    Type: AWS::Lambda::EventInvokeConfig
    Properties:
      FunctionName: !Ref Function
      Qualifier: $LATEST
      MaximumRetryAttempts: 0
      DestinationConfig:
        OnSuccess: {Destination: !Ref EventsTopicArn}
        OnFailure: {Destination: !Ref EventsTopicArn}

  Topic:
    Type: AWS::SNS::Topic
    Properties:
      TopicName: tidegate-smoke

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: tidegate-smoke
      SqsManagedSseEnabled: true

  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: sns.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnEquals: {aws:SourceArn: !Ref Topic}

  Subscription:
    Type: AWS::SNS::Subscription
    Properties:
      TopicArn: !Ref Topic
      Protocol: sqs
      Endpoint: !GetAtt Queue.Arn
      RawMessageDelivery: true
