# The two roles that cluster/config.yaml names. Once for an account:
#
#   aws cloudformation deploy --template-file cluster/aws-roles.yaml --stack-name polynas \
#       --capabilities CAPABILITY_NAMED_IAM --region us-west-2
#
# For --artifacts s3://NAME/…, add: --parameter-overrides Bucket=NAME
#
# The role that Ray would make can neither look up the machine image nor give workers a role.
AWSTemplateFormatVersion: "2010-09-09"
Description: Roles for the head and the workers of a polynas cluster

Parameters:
  Bucket:
    Type: String
    Default: ""
    Description: An S3 bucket that all nodes may read and write

Conditions:
  HasBucket: {Fn::Not: [{Fn::Equals: [{Ref: Bucket}, ""]}]}

Resources:
  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: polynas-worker
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: polynas-head
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: start-workers
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - ec2:Describe*
                  - ec2:RunInstances
                  - ec2:CreateTags
                  - ec2:TerminateInstances
                  - ec2:StopInstances  # these two with cache_stopped_nodes
                  - ec2:StartInstances
                Resource: "*"
              - Effect: Allow  # for `ImageId: resolve:ssm:…`
                Action: ssm:GetParameters
                Resource: {Fn::Sub: "arn:${AWS::Partition}:ssm:*:*:parameter/aws/service/*"}
              - Effect: Allow
                Action: iam:PassRole
                Resource: {Fn::GetAtt: [WorkerRole, Arn]}
              - Effect: Allow  # for an account's first spot machine
                Action: iam:CreateServiceLinkedRole
                Resource: "*"
                Condition: {StringEquals: {iam:AWSServiceName: spot.amazonaws.com}}

  BucketAccess:
    Type: AWS::IAM::Policy
    Condition: HasBucket
    Properties:
      PolicyName: keep-artifacts
      Roles: [{Ref: HeadRole}, {Ref: WorkerRole}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:ListBucket
            Resource: {Fn::Sub: "arn:${AWS::Partition}:s3:::${Bucket}"}
          - Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
            Resource: {Fn::Sub: "arn:${AWS::Partition}:s3:::${Bucket}/*"}

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: polynas-head, Roles: [{Ref: HeadRole}]}

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: polynas-worker, Roles: [{Ref: WorkerRole}]}
