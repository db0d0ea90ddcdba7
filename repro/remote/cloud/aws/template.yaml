AWSTemplateFormatVersion: "2010-09-09"
Description: All that `repro submit` and `repro schedule` need. No machine runs while no job does.

Parameters:
  Market:
    Type: String
    AllowedValues: [SPOT, EC2]
    Default: SPOT
    Description: SPOT is cheaper, and an interrupted job resumes. EC2 is on demand.
  MaxVcpus:
    Type: Number
    MinValue: 4
    Default: 16
    Description: For each of the queues cpu, t4 and a10g. Batch may pass it by one machine, which has up to 48 vCPUs.
  T4:
    Type: String
    AllowedValues: [auto, "true", "false"]
    Default: auto
    Description: Add the queue t4, of g4dn machines. auto adds it in the regions that are known to sell them.
  A10G:
    Type: String
    AllowedValues: [auto, "true", "false"]
    Default: auto
    Description: Add the queue a10g, of g5 machines. auto adds it in the regions that are known to sell them.
  A100:
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
    Description: Add the queue a100. Its one machine, p4d.24xlarge, has eight cards, and all are billed.
  ZoneA:
    Type: String
    Default: ""
    Description: An availability zone, by default the region's first. Choose both zones when you make the stack.
  ZoneB:
    Type: String
    Default: ""
    Description: Another availability zone, by default the region's second.
  Outbound:
    Type: String
    AllowedValues: [HTTPS, ALL]
    Default: HTTPS
    Description: Whether jobs may connect to port 443 only, or to any TCP port.
  CloudFront:
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
    Description: Give reports permanent links. Anyone with the address can then read every report.
  Email:
    Type: String
    Default: ""
    Description: An address to subscribe to the topic of notifications.

Conditions:
  OnSpot: !Equals [!Ref Market, SPOT]
  DefaultZoneA: !Equals [!Ref ZoneA, ""]
  DefaultZoneB: !Equals [!Ref ZoneB, ""]
  AnyPort: !Equals [!Ref Outbound, ALL]
  # A stack that asks for a machine which its region does not sell is rolled back. One Or holds ten conditions at most.
  AmericaSellsBoth: !Or
    - !Equals [!Ref AWS::Region, ca-central-1]
    - !Equals [!Ref AWS::Region, sa-east-1]
    - !Equals [!Ref AWS::Region, us-east-1]
    - !Equals [!Ref AWS::Region, us-east-2]
    - !Equals [!Ref AWS::Region, us-west-2]
  EuropeSellsBoth: !Or
    - !Equals [!Ref AWS::Region, eu-central-1]
    - !Equals [!Ref AWS::Region, eu-north-1]
    - !Equals [!Ref AWS::Region, eu-west-1]
    - !Equals [!Ref AWS::Region, eu-west-2]
    - !Equals [!Ref AWS::Region, eu-west-3]
  SellsBoth: !Or
    - !Condition AmericaSellsBoth
    - !Condition EuropeSellsBoth
    - !Equals [!Ref AWS::Region, ap-east-1]
    - !Equals [!Ref AWS::Region, ap-northeast-1]
    - !Equals [!Ref AWS::Region, ap-northeast-2]
    - !Equals [!Ref AWS::Region, ap-south-1]
    - !Equals [!Ref AWS::Region, ap-southeast-2]
  SellsT4: !Or
    - !Condition SellsBoth
    - !Equals [!Ref AWS::Region, af-south-1]
    - !Equals [!Ref AWS::Region, ap-northeast-3]
    - !Equals [!Ref AWS::Region, ap-southeast-1]
    - !Equals [!Ref AWS::Region, eu-south-1]
    - !Equals [!Ref AWS::Region, me-south-1]
    - !Equals [!Ref AWS::Region, us-west-1]
  SellsA10G: !Or
    - !Condition SellsBoth
    - !Equals [!Ref AWS::Region, ap-southeast-3]
    - !Equals [!Ref AWS::Region, eu-south-2]
    - !Equals [!Ref AWS::Region, il-central-1]
    - !Equals [!Ref AWS::Region, me-central-1]
  LacksM6i: !Or
    - !Equals [!Ref AWS::Region, ap-southeast-4]
    - !Equals [!Ref AWS::Region, eu-south-2]
  WithT4: !Or
    - !Equals [!Ref T4, "true"]
    - !And [!Equals [!Ref T4, auto], !Condition SellsT4]
  WithA10G: !Or
    - !Equals [!Ref A10G, "true"]
    - !And [!Equals [!Ref A10G, auto], !Condition SellsA10G]
  WithA100: !Equals [!Ref A100, "true"]
  WithCloudFront: !Equals [!Ref CloudFront, "true"]
  WithEmail: !Not [!Equals [!Ref Email, ""]]

Resources:
  # Storage

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          - {Id: work, Status: Enabled, Prefix: work/, ExpirationInDays: 30}
          - {Id: environments, Status: Enabled, Prefix: environments/, ExpirationInDays: 30}
          - Id: unfinished-uploads
            Status: Enabled
            AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}
          - !If
            - WithCloudFront
            - Effect: Allow
              Principal: {Service: cloudfront.amazonaws.com}
              Action: s3:GetObject
              Resource: !Sub ${Bucket.Arn}/reports/*
              Condition:
                StringEquals:
                  AWS:SourceArn: !Sub arn:${AWS::Partition}:cloudfront::${AWS::AccountId}:distribution/${Distribution}
            - !Ref AWS::NoValue

  Repository:
    Type: AWS::ECR::Repository
    Properties:
      EmptyOnDelete: true

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: 30

  OriginAccess:
    Type: AWS::CloudFront::OriginAccessControl
    Condition: WithCloudFront
    Properties:
      OriginAccessControlConfig:
        Name: !Sub ${AWS::StackName}-${AWS::Region}
        OriginAccessControlOriginType: s3
        SigningBehavior: always
        SigningProtocol: sigv4

  Distribution:
    Type: AWS::CloudFront::Distribution
    Condition: WithCloudFront
    Properties:
      DistributionConfig:
        Enabled: true
        Origins:
          - Id: reports
            DomainName: !GetAtt Bucket.RegionalDomainName
            OriginAccessControlId: !GetAtt OriginAccess.Id
            S3OriginConfig: {OriginAccessIdentity: ""}
        DefaultCacheBehavior:
          TargetOriginId: reports
          ViewerProtocolPolicy: redirect-to-https
          # AWS's own CachingDisabled: the index of runs changes with every run.
          CachePolicyId: 4135ea2d-6df8-44a3-9df3-4b5a84be39ad

  # A network that nothing can enter, with no NAT gateway to pay for

  Network:
    Type: AWS::EC2::VPC
    Properties: {CidrBlock: 10.71.0.0/16, EnableDnsHostnames: true}

  Gateway:
    Type: AWS::EC2::InternetGateway

  GatewayAttachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties: {VpcId: !Ref Network, InternetGatewayId: !Ref Gateway}

  Routes:
    Type: AWS::EC2::RouteTable
    Properties: {VpcId: !Ref Network}

  RouteOut:
    Type: AWS::EC2::Route
    DependsOn: GatewayAttachment
    Properties: {RouteTableId: !Ref Routes, DestinationCidrBlock: 0.0.0.0/0, GatewayId: !Ref Gateway}

  SubnetA:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Network
      CidrBlock: 10.71.0.0/20
      AvailabilityZone: !If [DefaultZoneA, !Select [0, !GetAZs ""], !Ref ZoneA]
      MapPublicIpOnLaunch: true

  SubnetB:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Network
      CidrBlock: 10.71.16.0/20
      AvailabilityZone: !If [DefaultZoneB, !Select [1, !GetAZs ""], !Ref ZoneB]
      MapPublicIpOnLaunch: true

  SubnetARoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref SubnetA, RouteTableId: !Ref Routes}

  SubnetBRoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref SubnetB, RouteTableId: !Ref Routes}

  Firewall:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Nothing in, and HTTPS out
      VpcId: !Ref Network
      SecurityGroupEgress:
        - {IpProtocol: tcp, FromPort: !If [AnyPort, 1, 443], ToPort: !If [AnyPort, 65535, 443], CidrIp: 0.0.0.0/0}

  # Machines and queues. `--gpu-queue NAME` means the queue <stack>-NAME.

  Machine:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/xvda
            Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}

  # The coordinator never shares a machine with a script, and is never on Spot.
  CoordinatorCompute:
    Type: AWS::Batch::ComputeEnvironment
    Properties:
      Type: MANAGED
      ComputeResources:
        Type: FARGATE
        MaxvCpus: 16
        Subnets: [!Ref SubnetA, !Ref SubnetB]
        SecurityGroupIds: [!Ref Firewall]

  CpuCompute:
    Type: AWS::Batch::ComputeEnvironment
    Properties:
      Type: MANAGED
      ComputeResources:
        Type: !Ref Market
        AllocationStrategy: !If [OnSpot, SPOT_PRICE_CAPACITY_OPTIMIZED, BEST_FIT_PROGRESSIVE]
        InstanceTypes: !If [LacksM6i, [m5.xlarge, m5.2xlarge, m5.4xlarge], [m6i.xlarge, m6i.2xlarge, m6i.4xlarge]]
        Ec2Configuration: [{ImageType: ECS_AL2023}]
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        InstanceRole: !GetAtt MachineProfile.Arn
        LaunchTemplate: {LaunchTemplateId: !Ref Machine, Version: !GetAtt Machine.LatestVersionNumber}
        Subnets: [!Ref SubnetA, !Ref SubnetB]
        SecurityGroupIds: [!Ref Firewall]

  T4Compute:
    Type: AWS::Batch::ComputeEnvironment
    Condition: WithT4
    Properties:
      Type: MANAGED
      ComputeResources:
        Type: !Ref Market
        AllocationStrategy: !If [OnSpot, SPOT_PRICE_CAPACITY_OPTIMIZED, BEST_FIT_PROGRESSIVE]
        InstanceTypes: [g4dn.xlarge, g4dn.2xlarge, g4dn.4xlarge, g4dn.12xlarge]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA}]
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        InstanceRole: !GetAtt MachineProfile.Arn
        LaunchTemplate: {LaunchTemplateId: !Ref Machine, Version: !GetAtt Machine.LatestVersionNumber}
        Subnets: [!Ref SubnetA, !Ref SubnetB]
        SecurityGroupIds: [!Ref Firewall]

  A10gCompute:
    Type: AWS::Batch::ComputeEnvironment
    Condition: WithA10G
    Properties:
      Type: MANAGED
      ComputeResources:
        Type: !Ref Market
        AllocationStrategy: !If [OnSpot, SPOT_PRICE_CAPACITY_OPTIMIZED, BEST_FIT_PROGRESSIVE]
        InstanceTypes: [g5.xlarge, g5.2xlarge, g5.4xlarge, g5.12xlarge]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA}]
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        InstanceRole: !GetAtt MachineProfile.Arn
        LaunchTemplate: {LaunchTemplateId: !Ref Machine, Version: !GetAtt Machine.LatestVersionNumber}
        Subnets: [!Ref SubnetA, !Ref SubnetB]
        SecurityGroupIds: [!Ref Firewall]

  A100Compute:
    Type: AWS::Batch::ComputeEnvironment
    Condition: WithA100
    Properties:
      Type: MANAGED
      ComputeResources:
        Type: !Ref Market
        AllocationStrategy: !If [OnSpot, SPOT_PRICE_CAPACITY_OPTIMIZED, BEST_FIT_PROGRESSIVE]
        InstanceTypes: [p4d.24xlarge]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA}]
        MinvCpus: 0
        MaxvCpus: 96
        InstanceRole: !GetAtt MachineProfile.Arn
        LaunchTemplate: {LaunchTemplateId: !Ref Machine, Version: !GetAtt Machine.LatestVersionNumber}
        Subnets: [!Ref SubnetA, !Ref SubnetB]
        SecurityGroupIds: [!Ref Firewall]

  # A job that cannot start blocks all behind it, so the queues of jobs cancel it after a time.
  CoordinatorQueue:
    Type: AWS::Batch::JobQueue
    Properties:
      JobQueueName: !Sub ${AWS::StackName}-coordinator
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref CoordinatorCompute}]

  CpuQueue:
    Type: AWS::Batch::JobQueue
    Properties:
      JobQueueName: !Sub ${AWS::StackName}-cpu
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref CpuCompute}]
      JobStateTimeLimitActions:
        - {State: RUNNABLE, Action: CANCEL, MaxTimeSeconds: 600, Reason: "MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT"}
        - {State: RUNNABLE, Action: CANCEL, MaxTimeSeconds: 600, Reason: "MISCONFIGURATION:COMPUTE_ENVIRONMENT_MAX_RESOURCE"}
        - {State: RUNNABLE, Action: CANCEL, MaxTimeSeconds: 14400, Reason: "CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY"}

  T4Queue:
    Type: AWS::Batch::JobQueue
    Condition: WithT4
    Properties:
      JobQueueName: !Sub ${AWS::StackName}-t4
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref T4Compute}]
      JobStateTimeLimitActions:
        - {State: RUNNABLE, Action: CANCEL, MaxTimeSeconds: 600, Reason: "MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT"}
        - {State: RUNNABLE, Action: CANCEL, MaxTimeSeconds: 600, Reason: "MISCONFIGURATION:COMPUTE_ENVIRONMENT_MAX_RESOURCE"}
        - {State: RUNNABLE, Action: CANCEL, MaxTimeSeconds: 14400, Reason: "CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY"}

  A10gQueue:
    Type: AWS::Batch::JobQueue
    Condition: WithA10G
    Properties:
      JobQueueName: !Sub ${AWS::StackName}-a10g
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref A10gCompute}]
      JobStateTimeLimitActions:
        - {State: RUNNABLE, Action: CANCEL, MaxTimeSeconds: 600, Reason: "MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT"}
        - {State: RUNNABLE, Action: CANCEL, MaxTimeSeconds: 600, Reason: "MISCONFIGURATION:COMPUTE_ENVIRONMENT_MAX_RESOURCE"}
        - {State: RUNNABLE, Action: CANCEL, MaxTimeSeconds: 14400, Reason: "CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY"}

  A100Queue:
    Type: AWS::Batch::JobQueue
    Condition: WithA100
    Properties:
      JobQueueName: !Sub ${AWS::StackName}-a100
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref A100Compute}]
      JobStateTimeLimitActions:
        - {State: RUNNABLE, Action: CANCEL, MaxTimeSeconds: 600, Reason: "MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT"}
        - {State: RUNNABLE, Action: CANCEL, MaxTimeSeconds: 600, Reason: "MISCONFIGURATION:COMPUTE_ENVIRONMENT_MAX_RESOURCE"}
        - {State: RUNNABLE, Action: CANCEL, MaxTimeSeconds: 14400, Reason: "CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY"}

  # Schedules and notifications

  Schedules:
    Type: AWS::Scheduler::ScheduleGroup
    Properties:
      Name: !Ref AWS::StackName

  Topic:
    Type: AWS::SNS::Topic

  Subscription:
    Type: AWS::SNS::Subscription
    Condition: WithEmail
    Properties: {TopicArn: !Ref Topic, Protocol: email, Endpoint: !Ref Email}

  TopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref Topic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: rules
            Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref Topic
          - Sid: alarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref Topic
            Condition: {StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}}

  # A coordinator that is killed, or never starts, cannot say so itself.
  CoordinatorLost:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.batch]
        detail-type: [Batch Job State Change]
        detail:
          status: [FAILED]
          jobQueue: [!Ref CoordinatorQueue]
          jobName: [{prefix: schedule-}]
      Targets:
        - Id: topic
          Arn: !Ref Topic
          InputTransformer:
            InputPathsMap: {job: $.detail.jobName, id: $.detail.jobId}
            InputTemplate: '"repro: the coordinator <job> failed, so its run has no report. Its Batch job is <id>."'
        - {Id: webhooks, Arn: !GetAtt Relay.Arn}

  CoordinatorBlocked:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.batch]
        detail-type: [Batch Job Queue Blocked]
        detail:
          jobQueue: [!Ref CoordinatorQueue]
      Targets:
        - Id: topic
          Arn: !Ref Topic
          InputTransformer:
            InputPathsMap: {job: $.detail.jobName, id: $.detail.jobId}
            InputTemplate: '"repro: the coordinator <job> cannot start, and no run starts behind it. Its Batch job is <id>."'
        - {Id: webhooks, Arn: !GetAtt Relay.Arn}

  FiringDropped:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A schedule of repro could not start its run. Run `repro doctor`, and add the schedule again.
      Namespace: AWS/Scheduler
      MetricName: InvocationDroppedCount
      Dimensions: [{Name: ScheduleGroup, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic, !GetAtt Relay.Arn]

  # It tells the webhooks what the two rules and the alarm tell the topic.
  Relay:
    Type: AWS::Lambda::Function
    Properties:
      Runtime: python3.13
      Handler: index.handler
      Timeout: 300
      Role: !GetAtt RelayRole.Arn
      Environment:
        Variables: {BUCKET: !Ref Bucket, STACK: !Ref AWS::StackName}
      Code:
        ZipFile: |
          import json
          import os
          import re
          import urllib.request

          import boto3


          def webhooks(schedule):
              s3, bucket = boto3.client("s3"), os.environ["BUCKET"]
              pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix="schedules/", Delimiter="/")
              for prefix in pages.search("CommonPrefixes[].Prefix"):
                  if prefix and (schedule is None or prefix == f"schedules/{schedule}/"):
                      try:
                          stored = json.load(s3.get_object(Bucket=bucket, Key=prefix + "watchers.json")["Body"])
                      except s3.exceptions.NoSuchKey:
                          continue
                      yield from (address for address in stored["addresses"] if address.startswith("http"))


          def handler(event, context):
              job, schedule = event.get("detail"), None
              if job is None:
                  text = f"a schedule of the stack {os.environ['STACK']} could not start its run. Run `repro doctor`."
              else:
                  failed = job["status"] == "FAILED"
                  what = "failed, so its run has no report" if failed else "cannot start, and no run starts behind it"
                  text = f"the coordinator {job['jobName']} {what}. {job.get('statusReason', '')} (job {job['jobId']})"
                  if failed:
                      schedule = re.sub(r"^schedule-(\d{8}-\d{6}-)?", "", job["jobName"])
              body, missed = json.dumps({"text": f"repro: {text}"}).encode(), 0
              for address in set(webhooks(schedule)):
                  try:
                      headers = {"Content-Type": "application/json", "User-Agent": "repro"}
                      urllib.request.urlopen(urllib.request.Request(address, body, headers), timeout=20).close()
                  except Exception:  # Its text may hold the address, which is a secret.
                      missed += 1
              if missed:
                  raise RuntimeError(f"{missed} webhooks did not take the message. Lambda tries twice more.")

  RelayForLost:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Relay
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt CoordinatorLost.Arn

  RelayForBlocked:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Relay
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt CoordinatorBlocked.Arn

  RelayForDropped:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Relay
      Action: lambda:InvokeFunction
      Principal: lambda.alarms.cloudwatch.amazonaws.com
      SourceArn: !GetAtt FiringDropped.Arn

  # Roles

  RelayRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: read-the-watchers
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}
              - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/schedules/*/watchers.json"}

  MachineRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: join-the-cluster
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [ec2:DescribeTags, ecs:DiscoverPollEndpoint]
                Resource: "*"
              - Effect: Allow
                Action:
                  - ecs:RegisterContainerInstance
                  - ecs:DeregisterContainerInstance
                  - ecs:UpdateContainerInstancesState
                  - ecs:Poll
                  - ecs:StartTelemetrySession
                  - ecs:SubmitAttachmentStateChanges
                  - ecs:SubmitContainerStateChange
                  - ecs:SubmitTaskStateChange
                  - ecs:TagResource
                Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:*
      ManagedPolicyArns: [!Ref StartContainers]

  MachineProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref MachineRole]

  StartContainers:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Pull the runner, and write its log
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: ecr:GetAuthorizationToken, Resource: "*"}
          - Effect: Allow
            Action: [ecr:BatchCheckLayerAvailability, ecr:BatchGetImage, ecr:GetDownloadUrlForLayer]
            Resource: !GetAtt Repository.Arn
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt Logs.Arn

  ExecutionRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ecs-tasks.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref StartContainers]

  # The coordinator makes a role for each run, which reaches that run's prefix only. No such role can exceed this.
  JobBoundary:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: The most that the role of any run's jobs can be given
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:GetObject
            Resource: [!Sub "${Bucket.Arn}/work/*", !Sub "${Bucket.Arn}/environments/*"]
          - Effect: Allow
            Action: s3:PutObject
            Resource: !Sub ${Bucket.Arn}/work/*/jobs/*
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt Bucket.Arn

  CoordinatorRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ecs-tasks.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref Coordinate]

  Coordinate:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Start, watch, gather and publish a run
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Ref AWS::StackId
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt Bucket.Arn
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:AbortMultipartUpload]
            Resource: !Sub ${Bucket.Arn}/*
          # Batch cannot confine these to a resource.
          - Effect: Allow
            Action: [batch:DescribeJobs, batch:DescribeJobDefinitions, batch:DescribeJobQueues, batch:ListJobs]
            Resource: "*"
          - Effect: Allow
            Action: [batch:RegisterJobDefinition, batch:DeregisterJobDefinition]
            Resource: !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job-definition/${AWS::StackName}-*
          - Effect: Allow
            Action: [batch:SubmitJob, batch:TagResource]
            Resource:
              - !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job-definition/${AWS::StackName}-*
              - !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job-queue/${AWS::StackName}-*
          - Effect: Allow
            Action: [batch:SubmitJob, batch:TagResource]
            Resource: !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job/*
            Condition: {StringEquals: {aws:RequestTag/repro: !Ref AWS::StackName}}
          - Effect: Allow
            Action: batch:TerminateJob
            Resource: !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job/*
            Condition: {StringEquals: {aws:ResourceTag/repro: !Ref AWS::StackName}}
          - Effect: Allow
            Action: [iam:CreateRole, iam:PutRolePolicy]
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/repro-run-*
            Condition: {StringEquals: {iam:PermissionsBoundary: !Ref JobBoundary}}
          - Effect: Allow
            Action: [iam:DeleteRole, iam:DeleteRolePolicy]
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/repro-run-*
          - Effect: Allow
            Action: iam:PassRole
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/repro-run-*
          - Effect: Allow
            Action: sns:Publish
            Resource: !Ref Topic

  SchedulerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: scheduler.amazonaws.com}
            Action: sts:AssumeRole
            Condition:
              StringEquals:
                aws:SourceArn: !Sub arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule-group/${AWS::StackName}
      Policies:
        - PolicyName: start-a-coordinator
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [batch:SubmitJob, batch:TagResource]
                Resource:
                  - !Ref CoordinatorQueue
                  - !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job-definition/${AWS::StackName}-coordinator-*
                  - !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job/*

  Submit:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: With the policy Coordinate, all that a person needs to submit and to schedule
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [ecr:GetAuthorizationToken, scheduler:ListSchedules]
            Resource: "*"
          - Effect: Allow
            Action:
              - ecr:BatchCheckLayerAvailability
              - ecr:BatchGetImage
              - ecr:GetDownloadUrlForLayer
              - ecr:InitiateLayerUpload
              - ecr:UploadLayerPart
              - ecr:CompleteLayerUpload
              - ecr:PutImage
            Resource: !GetAtt Repository.Arn
          - Effect: Allow
            Action: [scheduler:CreateSchedule, scheduler:UpdateSchedule, scheduler:GetSchedule, scheduler:DeleteSchedule]
            Resource: !Sub arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/${AWS::StackName}/*
          - Effect: Allow
            Action: iam:PassRole
            Resource: [!GetAtt CoordinatorRole.Arn, !GetAtt ExecutionRole.Arn, !GetAtt SchedulerRole.Arn]
          - Effect: Allow
            Action: [logs:GetLogEvents, logs:FilterLogEvents, logs:DescribeLogStreams]
            Resource: !GetAtt Logs.Arn
          # The rest is for the checks before a submission, and for `repro doctor`.
          - Effect: Allow
            Action:
              - batch:DescribeComputeEnvironments
              - ec2:DescribeInstanceTypeOfferings
              - ec2:DescribeInstanceTypes
              - ec2:DescribeSubnets
              - servicequotas:GetAWSDefaultServiceQuota
              - servicequotas:GetServiceQuota
            Resource: "*"
          - Effect: Allow
            Action: sns:ListSubscriptionsByTopic
            Resource: !Ref Topic
          - Effect: Allow
            Action: [iam:GetRole, iam:SimulatePrincipalPolicy]
            Resource:
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:user/*

Outputs:
  Format: {Value: "1"}
  Bucket: {Value: !Ref Bucket}
  Repository: {Value: !GetAtt Repository.RepositoryUri}
  LogGroup: {Value: !Ref Logs}
  Topic: {Value: !Ref Topic}
  CoordinatorRole: {Value: !GetAtt CoordinatorRole.Arn}
  ExecutionRole: {Value: !GetAtt ExecutionRole.Arn}
  SchedulerRole: {Value: !GetAtt SchedulerRole.Arn}
  JobBoundary: {Value: !Ref JobBoundary}
  Outbound: {Value: !Ref Outbound}
  Relay: {Value: !Ref Relay}
  PublicBase:
    Condition: WithCloudFront
    Value: !Sub https://${Distribution.DomainName}
  UserPolicies:
    Description: Attach both to whoever submits.
    Value: !Sub ${Coordinate} ${Submit}
