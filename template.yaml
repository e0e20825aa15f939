AWSTemplateFormatVersion: "2010-09-09"
# CloudFormation resolves !If in a DeletionPolicy itself. Do not add AWS::LanguageExtensions for it: that refuses
# RetainExceptOnCreate, and a chosen policy on a resource that its condition leaves out (cfn-language-discussion 139, 124).
Transform: AWS::Serverless-2016-10-31
Description: mcpgate, a governing gateway for MCP servers

Metadata:
  AWS::CloudFormation::Interface:
    ParameterGroups:
      - Label: {default: Gateway}
        Parameters: [Stage, FrontDoor, GatewayMemory, AdminMemory, AuditTableClass, MaxConcurrency, MaxAuthConcurrency, MaxRequestRate, MaxCheckConcurrency, MaxDiscoveryConcurrency, Paused]
      - Label: {default: Monitoring}
        Parameters: [AlarmEmail, LogRetentionDays, Tracing]
      - Label: {default: The audit log outside its table}
        Parameters: [AuditSink, AuditSinkSecret]
      - Label: {default: OpenTelemetry}
        Parameters: [OtlpEndpoint, OtlpSecret, OtlpSignals, OtlpSampleRatio, OtlpAttributes, OtlpTimeout]
      - Label: {default: Reaching upstreams}
        Parameters: [SubnetIds, SecurityGroupIds, Proxy, ProxySecret, NoProxy, CaSecrets, UpstreamSecretArns, UpstreamRoleArns, UpstreamPolicyArn, CloudMap]
      - Label: {default: Adopting what another stack left}
        Parameters: [ExistingConfigTable, ExistingStateTable, ExistingAuditTable, ExistingEncryptionKey, ExistingSealKey, ExistingSecretsPath]

Parameters:
  Stage:
    Description: With prod, the tables have point-in-time recovery, and they, their keys and the log outlive the stack. With dev, nothing does.
    Type: String
    AllowedValues: [dev, prod]
    Default: dev
  FrontDoor:
    Description: >-
      url is a Function URL, with no charge and calls of up to 15 minutes. url-streaming adds live progress.
      http-api has throttling and custom domains, and 30 seconds. Changing to or from http-api changes the URLs.
    Type: String
    AllowedValues: [url, url-streaming, http-api]
    Default: url
  GatewayMemory:
    Description: The gateway function's memory in MB. Lambda allots processor time in proportion.
    Type: Number
    MinValue: 128
    MaxValue: 10240
    Default: 256
  AdminMemory:
    Description: The admin function's memory in MB. More makes a large apply faster. Some new accounts allow no function more than 512.
    Type: Number
    MinValue: 256
    MaxValue: 10240
    Default: 512
  AuditTableClass:
    Description: STANDARD_INFREQUENT_ACCESS costs less for records that are kept for over six weeks. AWS allows two changes in 30 days.
    Type: String
    AllowedValues: [STANDARD, STANDARD_INFREQUENT_ACCESS]
    Default: STANDARD
  MaxConcurrency:
    Description: The most requests that the gateway serves at once, reserved from the account's concurrency. 0 reserves nothing and sets no cap.
    Type: Number
    MinValue: 0
    Default: 0
  MaxAuthConcurrency:
    Description: The same for the authorization server, which anyone can reach without a credential.
    Type: Number
    MinValue: 0
    Default: 0
  MaxRequestRate:
    Description: With http-api, the requests a second beyond which API Gateway answers 429.
    Type: Number
    MinValue: 1
    Default: 1000
  # With the three schedules and one request to the admin API, these defaults fit a new account's concurrency of 10.
  MaxCheckConcurrency:
    Description: The most batches of 50 health checks, and notices, that run at once, from 2 to 1000. It reserves nothing. 0 sets no cap.
    Type: String
    AllowedPattern: ^(0|[2-9]|[1-9][0-9][0-9]?|1000)$
    ConstraintDescription: must be 0, or from 2 to 1000
    Default: "4"
  MaxDiscoveryConcurrency:
    Description: The same for batches of 5 discoveries.
    Type: String
    AllowedPattern: ^(0|[2-9]|[1-9][0-9][0-9]?|1000)$
    ConstraintDescription: must be 0, or from 2 to 1000
    Default: "2"
  Paused:
    Description: Whether Lambda turns away every request to the gateway and the authorization server, whatever the tables say. It is for a restore.
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"

  AlarmEmail:
    Description: An address to subscribe to the alarms. It gets a message to confirm first.
    Type: String
    Default: ""
  LogRetentionDays:
    Description: How long the functions' log is kept. The audit log has its own setting.
    Type: Number
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
    Default: 30
  Tracing:
    Description: Whether Lambda sends a sample of invocations to X-Ray.
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"

  AuditSink:
    Description: Where the sealed audit log is sent, as s3://bucket/prefix or as the https URL of a collector. Empty sends it nowhere.
    Type: String
    AllowedPattern: ^(s3://[a-z0-9][a-z0-9.-]+[a-z0-9](/[A-Za-z0-9_.=-]+)*|https://[^@/?# ]+([/?][^# ]*)?)?$
    ConstraintDescription: must be s3://bucket/prefix with no final slash, or an https URL with no login; put a token in AuditSinkSecret
    MaxLength: 300
    Default: ""
  AuditSinkSecret:
    Description: For an https sink, the name of a secret, set with mcpgate secrets set, that holds a whole header or a key to sign with.
    Type: String
    AllowedPattern: ^[A-Za-z0-9_.-]*$
    MaxLength: 128
    Default: ""

  OtlpEndpoint:
    Description: A collector's OTLP/HTTP address, such as https://otlp.example.com:4318, for the gateway's spans and metrics. Empty sends none.
    Type: String
    AllowedPattern: ^(https?://[^@?# ]+)?$
    ConstraintDescription: must be a URL with no login or query; put a key in OtlpSecret
    MaxLength: 200
    Default: ""
  OtlpSecret:
    Description: The name of a secret, set with mcpgate secrets set, that holds the collector's headers as name=value pairs with commas between them.
    Type: String
    AllowedPattern: ^[A-Za-z0-9_.-]*$
    MaxLength: 128
    Default: ""
  OtlpSignals:
    Description: What is sent to the collector.
    Type: String
    AllowedValues: [all, traces, metrics]
    Default: all
  OtlpSampleRatio:
    Description: The share of requests that are traced, of those whose client has not decided that.
    Type: Number
    MinValue: 0
    MaxValue: 1
    Default: 1
  OtlpAttributes:
    Description: Resource attributes, such as deployment.environment.name=prod, with commas between them.
    Type: String
    MaxLength: 300
    Default: ""
  OtlpTimeout:
    Description: The milliseconds for which a request waits for the collector, at most.
    Type: Number
    MinValue: 10
    MaxValue: 5000
    Default: 250

  SubnetIds:
    Description: Private subnets for the functions that talk to upstreams. They need a route to AWS's services, by NAT or by endpoints.
    Type: CommaDelimitedList
    Default: ""
  SecurityGroupIds:
    Description: The functions' security groups in those subnets.
    Type: CommaDelimitedList
    Default: ""
  Proxy:
    Description: The HTTP proxy through which the functions reach all but AWS's services, such as http://proxy.internal:3128. Its login goes in ProxySecret.
    Type: String
    AllowedPattern: ^(https?://[^@/ ]+/?)?$
    MaxLength: 200
    Default: ""
  ProxySecret:
    Description: The name of a secret, set with mcpgate secrets set, that holds the proxy's user and password with a colon between them.
    Type: String
    AllowedPattern: ^[A-Za-z0-9_.-]*$
    MaxLength: 128
    Default: ""
  NoProxy:
    Description: The hosts, domains and address ranges to reach without the proxy, with commas between them.
    Type: String
    MaxLength: 1000 # Lambda has 4 KB for all variables.
    Default: ""
  CaSecrets:
    Description: The names of secrets, set with mcpgate secrets set, that hold more certificate authorities to trust, with commas between them.
    Type: String
    AllowedPattern: ^[A-Za-z0-9_., -]*$
    MaxLength: 300
    Default: ""
  UpstreamSecretArns:
    Description: The secrets that secretsmanager references may read. Wildcards work.
    Type: CommaDelimitedList
    Default: ""
  UpstreamRoleArns:
    Description: The roles that a server's auth.role_arn may name. Wildcards work.
    Type: CommaDelimitedList
    Default: ""
  UpstreamPolicyArn:
    Description: A managed policy for the functions that talk to upstreams, such as one that lets them invoke a SigV4 server as themselves.
    Type: String
    AllowedPattern: ^(arn:[a-z-]+:iam::.+)?$
    Default: ""
  CloudMap:
    Description: Whether the discovery function may list instances in AWS Cloud Map.
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"

  ExistingConfigTable:
    Description: The name of a retained or restored config table, to use in place of a new one.
    Type: String
    Default: ""
  ExistingStateTable:
    Description: The same for the state table. Its stored tokens need the encryption key that it was written with.
    Type: String
    Default: ""
  ExistingAuditTable:
    Description: The same for the audit table. Its seals need the seal key that it was written with.
    Type: String
    Default: ""
  ExistingEncryptionKey:
    Description: The whole ARN of a retained encryption key's secret.
    Type: String
    AllowedPattern: ^(arn:[a-z-]+:secretsmanager:.+)?$
    Default: ""
  ExistingSealKey:
    Description: The whole ARN of a retained seal key's secret.
    Type: String
    AllowedPattern: ^(arn:[a-z-]+:secretsmanager:.+)?$
    Default: ""
  ExistingSecretsPath:
    Description: The SecretsPath of a stack that had another name, to keep the secrets that were set in it.
    Type: String
    AllowedPattern: ^(/[A-Za-z0-9_.-]+)*$
    Default: ""

Conditions:
  IsProd: !Equals [!Ref Stage, prod]
  UsesHttpApi: !Equals [!Ref FrontDoor, http-api]
  UsesUrls: !Not [!Condition UsesHttpApi]
  Streams: !Equals [!Ref FrontDoor, url-streaming]
  CapsConcurrency: !Not [!Equals [!Ref MaxConcurrency, "0"]]
  CapsAuthConcurrency: !Not [!Equals [!Ref MaxAuthConcurrency, "0"]]
  IsPaused: !Equals [!Ref Paused, "true"]
  CapsChecks: !Not [!Equals [!Ref MaxCheckConcurrency, "0"]]
  CapsDiscoveries: !Not [!Equals [!Ref MaxDiscoveryConcurrency, "0"]]
  MailsAlarms: !Not [!Equals [!Ref AlarmEmail, ""]]
  Traces: !Equals [!Ref Tracing, "true"]
  SkipsOtlpTraces: !Equals [!Ref OtlpSignals, metrics]
  SkipsOtlpMetrics: !Equals [!Ref OtlpSignals, traces]
  InVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]
  HasSink: !Not [!Equals [!Ref AuditSink, ""]]
  SinkIsBucket: !Equals [!Select [0, !Split [":", !Ref AuditSink]], s3]
  SinkIsEndpoint: !Equals [!Select [0, !Split [":", !Ref AuditSink]], https]
  SinkInVpc: !And [!Condition SinkIsEndpoint, !Condition InVpc]
  SinkReadsSecret: !And [!Condition SinkIsEndpoint, !Not [!Equals [!Ref AuditSinkSecret, ""]]]
  SinkReadsProxySecret: !And [!Condition SinkIsEndpoint, !Not [!Equals [!Ref ProxySecret, ""]]]
  SinkReadsCaSecrets: !And [!Condition SinkIsEndpoint, !Not [!Equals [!Ref CaSecrets, ""]]]
  ReadsSecrets: !Not [!Equals [!Join ["", !Ref UpstreamSecretArns], ""]]
  AssumesRoles: !Not [!Equals [!Join ["", !Ref UpstreamRoleArns], ""]]
  AddsPolicy: !Not [!Equals [!Ref UpstreamPolicyArn, ""]]
  UsesCloudMap: !Equals [!Ref CloudMap, "true"]
  MakesConfigTable: !Equals [!Ref ExistingConfigTable, ""]
  MakesStateTable: !Equals [!Ref ExistingStateTable, ""]
  MakesAuditTable: !Equals [!Ref ExistingAuditTable, ""]
  MakesEncryptionKey: !Equals [!Ref ExistingEncryptionKey, ""]
  MakesSealKey: !Equals [!Ref ExistingSealKey, ""]
  OwnsSecretsPath: !Equals [!Ref ExistingSecretsPath, ""]

Globals:
  Function:
    Runtime: provided.al2023
    Architectures: [arm64]
    Handler: bootstrap
    MemorySize: 256
    Tracing: !If [Traces, Active, PassThrough]
    LoggingConfig:
      LogGroup: !Ref Log
      LogFormat: JSON
      ApplicationLogLevel: INFO
      SystemLogLevel: WARN # Lambda then reports only the invocations that fail.
    Environment:
      Variables:
        MCPGATE_CONFIG_TABLE: !If [MakesConfigTable, !Ref ConfigTable, !Ref ExistingConfigTable]
        MCPGATE_STATE_TABLE: !If [MakesStateTable, !Ref StateTable, !Ref ExistingStateTable]
        MCPGATE_AUDIT_TABLE: !If [MakesAuditTable, !Ref AuditTable, !Ref ExistingAuditTable]
        MCPGATE_CHECK_QUEUE: !Ref CheckQueue
        MCPGATE_DISCOVERY_QUEUE: !Ref DiscoveryQueue
        MCPGATE_EVENT_BUS: !Ref EventBus
        MCPGATE_METRIC_NAMESPACE: !Sub mcpgate/${AWS::StackName}
        MCPGATE_FRONT_DOOR: !Ref FrontDoor
        MCPGATE_SECRETS_PATH: !If [OwnsSecretsPath, !Sub "/mcpgate/${AWS::StackName}/secrets", !Ref ExistingSecretsPath]
        MCPGATE_ADMIN_TOKEN_SECRET: !Ref AdminToken
        MCPGATE_ENCRYPTION_KEY_SECRET: !If [MakesEncryptionKey, !Ref EncryptionKey, !Ref ExistingEncryptionKey]
        MCPGATE_SEAL_KEY_SECRET: !If [MakesSealKey, !Ref SealKey, !Ref ExistingSealKey]
        MCPGATE_AUTH_KEY_SECRET: !Ref AuthKey
        MCPGATE_ADDRESS_PATH: !Sub /mcpgate/${AWS::StackName}/address
        MCPGATE_PROXY: !Ref Proxy
        MCPGATE_PROXY_SECRET: !Ref ProxySecret
        MCPGATE_NO_PROXY: !Ref NoProxy
        MCPGATE_CA_SECRETS: !Ref CaSecrets
        MCPGATE_AUDIT_SINK: !Ref AuditSink
        MCPGATE_AUDIT_SINK_SECRET: !Ref AuditSinkSecret
        MCPGATE_OTLP_SECRET: !Ref OtlpSecret
        AWS_ENDPOINT_URL: "" # `sam local invoke --env-vars` sets only what is declared.

Resources:
  # Functions

  GatewayFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Serves the MCP endpoints
      CodeUri: .
      Role: !GetAtt GatewayRole.Arn
      MemorySize: !Ref GatewayMemory
      Timeout: !If [UsesHttpApi, 29, 900]
      ReservedConcurrentExecutions: !If [IsPaused, 0, !If [CapsConcurrency, !Ref MaxConcurrency, !Ref AWS::NoValue]]
      Environment:
        Variables:
          OTEL_EXPORTER_OTLP_ENDPOINT: !Ref OtlpEndpoint
          OTEL_EXPORTER_OTLP_TIMEOUT: !Ref OtlpTimeout
          OTEL_TRACES_EXPORTER: !If [SkipsOtlpTraces, none, ""]
          OTEL_METRICS_EXPORTER: !If [SkipsOtlpMetrics, none, ""]
          OTEL_TRACES_SAMPLER: parentbased_traceidratio
          OTEL_TRACES_SAMPLER_ARG: !Ref OtlpSampleRatio
          OTEL_RESOURCE_ATTRIBUTES: !Ref OtlpAttributes
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]

  AdminFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Serves the admin API and the console
      CodeUri: .
      Role: !GetAtt AdminRole.Arn
      MemorySize: !Ref AdminMemory
      Timeout: !If [UsesHttpApi, 29, 120]
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]

  AuthFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Signs clients in, where an issuer has front
      CodeUri: .
      Role: !GetAtt AuthRole.Arn
      Timeout: !If [UsesHttpApi, 29, 60] # A refresh may wait 20 s for another, and 20 s for the issuer.
      ReservedConcurrentExecutions: !If [IsPaused, 0, !If [CapsAuthConcurrency, !Ref MaxAuthConcurrency, !Ref AWS::NoValue]]
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]

  HealthFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Checks each enabled server
      CodeUri: .
      Role: !GetAtt HealthRole.Arn
      Timeout: 120 # A check waits for up to 90 s.
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60} # The next tick makes up for a lost one.
      Events:
        Tick:
          Type: Schedule
          Properties: {Schedule: rate(1 minute)}
        Jobs:
          Type: SQS
          Properties:
            Queue: !GetAtt CheckQueue.Arn
            BatchSize: 1 # A message is already up to 50 servers.
            ScalingConfig: !If [CapsChecks, {MaximumConcurrency: !Ref MaxCheckConcurrency}, !Ref AWS::NoValue]
            FunctionResponseTypes: [ReportBatchItemFailures]

  DiscoveryFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Stores what each server offers
      CodeUri: .
      Role: !GetAtt DiscoveryRole.Arn
      MemorySize: 512
      Timeout: 120
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 300}
      Events:
        Tick:
          Type: Schedule
          Properties: {Schedule: rate(5 minutes)}
        Jobs:
          Type: SQS
          Properties:
            Queue: !GetAtt DiscoveryQueue.Arn
            BatchSize: 5
            ScalingConfig: !If [CapsDiscoveries, {MaximumConcurrency: !Ref MaxDiscoveryConcurrency}, !Ref AWS::NoValue]
            FunctionResponseTypes: [ReportBatchItemFailures]

  SealFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Chains the audit log's windows
      CodeUri: .
      Role: !GetAtt SealRole.Arn
      MemorySize: 512
      Timeout: 280
      VpcConfig: !If [SinkInVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 300}
      Events:
        Tick:
          Type: Schedule
          Properties: {Schedule: "cron(3/5 * * * ? *)"} # a minute after each window can be sealed

  # Front door: three Function URLs, or one HTTP API. The functions authenticate every request themselves.

  GatewayFunctionUrl:
    Type: AWS::Lambda::Url
    Condition: UsesUrls
    Properties:
      TargetFunctionArn: !GetAtt GatewayFunction.Arn
      AuthType: NONE
      InvokeMode: !If [Streams, RESPONSE_STREAM, BUFFERED]
  GatewayUrlPermission:
    Type: AWS::Lambda::Permission
    Condition: UsesUrls
    Properties: {FunctionName: !Ref GatewayFunction, Principal: "*", Action: lambda:InvokeFunctionUrl, FunctionUrlAuthType: NONE}
  GatewayInvokePermission:
    Type: AWS::Lambda::Permission
    Condition: UsesUrls
    Properties: {FunctionName: !Ref GatewayFunction, Principal: "*", Action: lambda:InvokeFunction, InvokedViaFunctionUrl: true}

  AdminFunctionUrl:
    Type: AWS::Lambda::Url
    Condition: UsesUrls
    Properties:
      TargetFunctionArn: !GetAtt AdminFunction.Arn
      AuthType: NONE
      InvokeMode: BUFFERED
  AdminUrlPermission:
    Type: AWS::Lambda::Permission
    Condition: UsesUrls
    Properties: {FunctionName: !Ref AdminFunction, Principal: "*", Action: lambda:InvokeFunctionUrl, FunctionUrlAuthType: NONE}
  AdminInvokePermission:
    Type: AWS::Lambda::Permission
    Condition: UsesUrls
    Properties: {FunctionName: !Ref AdminFunction, Principal: "*", Action: lambda:InvokeFunction, InvokedViaFunctionUrl: true}

  AuthFunctionUrl:
    Type: AWS::Lambda::Url
    Condition: UsesUrls
    Properties:
      TargetFunctionArn: !GetAtt AuthFunction.Arn
      AuthType: NONE
      InvokeMode: BUFFERED
  AuthUrlPermission:
    Type: AWS::Lambda::Permission
    Condition: UsesUrls
    Properties: {FunctionName: !Ref AuthFunction, Principal: "*", Action: lambda:InvokeFunctionUrl, FunctionUrlAuthType: NONE}
  AuthInvokePermission:
    Type: AWS::Lambda::Permission
    Condition: UsesUrls
    Properties: {FunctionName: !Ref AuthFunction, Principal: "*", Action: lambda:InvokeFunction, InvokedViaFunctionUrl: true}

  HttpApi:
    Type: AWS::ApiGatewayV2::Api
    Condition: UsesHttpApi
    Properties: {Name: !Ref AWS::StackName, ProtocolType: HTTP}
  HttpApiStage:
    Type: AWS::ApiGatewayV2::Stage
    Condition: UsesHttpApi
    Properties:
      ApiId: !Ref HttpApi
      StageName: $default
      AutoDeploy: true
      DefaultRouteSettings: {ThrottlingRateLimit: !Ref MaxRequestRate, ThrottlingBurstLimit: !Ref MaxRequestRate}
  GatewayIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, IntegrationType: AWS_PROXY, IntegrationUri: !GetAtt GatewayFunction.Arn, PayloadFormatVersion: "2.0"}
  AdminIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, IntegrationType: AWS_PROXY, IntegrationUri: !GetAtt AdminFunction.Arn, PayloadFormatVersion: "2.0"}
  AuthIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, IntegrationType: AWS_PROXY, IntegrationUri: !GetAtt AuthFunction.Arn, PayloadFormatVersion: "2.0"}
  GatewayRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, RouteKey: $default, Target: !Sub "integrations/${GatewayIntegration}"}
  AdminApiRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, RouteKey: "ANY /v1/{proxy+}", Target: !Sub "integrations/${AdminIntegration}"}
  ConnectRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, RouteKey: "ANY /connect/{proxy+}", Target: !Sub "integrations/${AdminIntegration}"}
  ConsoleRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, RouteKey: "ANY /console/{proxy+}", Target: !Sub "integrations/${AdminIntegration}"}
  ConsoleHomeRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, RouteKey: ANY /console, Target: !Sub "integrations/${AdminIntegration}"}
  MeRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, RouteKey: "ANY /me/{proxy+}", Target: !Sub "integrations/${AdminIntegration}"}
  MeHomeRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, RouteKey: ANY /me, Target: !Sub "integrations/${AdminIntegration}"}
  AuthRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, RouteKey: "ANY /oauth/{proxy+}", Target: !Sub "integrations/${AuthIntegration}"}
  GatewayApiPermission:
    Type: AWS::Lambda::Permission
    Condition: UsesHttpApi
    Properties:
      FunctionName: !Ref GatewayFunction
      Principal: apigateway.amazonaws.com
      Action: lambda:InvokeFunction
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*
  AdminApiPermission:
    Type: AWS::Lambda::Permission
    Condition: UsesHttpApi
    Properties:
      FunctionName: !Ref AdminFunction
      Principal: apigateway.amazonaws.com
      Action: lambda:InvokeFunction
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*
  AuthApiPermission:
    Type: AWS::Lambda::Permission
    Condition: UsesHttpApi
    Properties:
      FunctionName: !Ref AuthFunction
      Principal: apigateway.amazonaws.com
      Action: lambda:InvokeFunction
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*

  # The functions read their URLs from here, because a function cannot refer to its own.
  GatewayAddress:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub /mcpgate/${AWS::StackName}/address/gateway
      Type: String
      Value: !If [UsesHttpApi, !Sub "${HttpApi.ApiEndpoint}/", !GetAtt GatewayFunctionUrl.FunctionUrl]
  AdminAddress:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub /mcpgate/${AWS::StackName}/address/admin
      Type: String
      Value: !If [UsesHttpApi, !Sub "${HttpApi.ApiEndpoint}/", !GetAtt AdminFunctionUrl.FunctionUrl]
  AuthAddress:
    Type: AWS::SSM::Parameter
    Condition: UsesUrls # Behind the HTTP API it has the gateway's address, or its public_url.
    Properties:
      Name: !Sub /mcpgate/${AWS::StackName}/address/auth
      Type: String
      Value: !GetAtt AuthFunctionUrl.FunctionUrl

  # Tables and keys. Their names are generated, so that retained ones never block a new stack.

  ConfigTable:
    Type: AWS::DynamoDB::Table
    Condition: MakesConfigTable
    DeletionPolicy: !If [IsProd, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [IsProd, Retain, Delete]
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}, {AttributeName: sk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      TimeToLiveSpecification: {AttributeName: ttl, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: !If [IsProd, true, false]}

  StateTable:
    Type: AWS::DynamoDB::Table
    Condition: MakesStateTable
    DeletionPolicy: !If [IsProd, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [IsProd, Retain, Delete]
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}, {AttributeName: sk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      TimeToLiveSpecification: {AttributeName: ttl, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: !If [IsProd, true, false]}

  AuditTable:
    Type: AWS::DynamoDB::Table
    Condition: MakesAuditTable
    DeletionPolicy: !If [IsProd, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [IsProd, Retain, Delete]
    Properties:
      BillingMode: PAY_PER_REQUEST
      TableClass: !Ref AuditTableClass
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}, {AttributeName: sk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      TimeToLiveSpecification: {AttributeName: ttl, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: !If [IsProd, true, false]}

  # Editing a GenerateSecretString makes a new value, and so loses what the old one protects.
  EncryptionKey:
    Type: AWS::SecretsManager::Secret
    Condition: MakesEncryptionKey
    DeletionPolicy: !If [IsProd, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [IsProd, Retain, Delete]
    Properties:
      Description: !Sub Encrypts the tokens that ${AWS::StackName} stores. Do not rotate it.
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  SealKey:
    Type: AWS::SecretsManager::Secret
    Condition: MakesSealKey
    DeletionPolicy: !If [IsProd, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [IsProd, Retain, Delete]
    Properties:
      Description: !Sub Signs the audit log of ${AWS::StackName}. Do not rotate it.
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  AdminToken:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      Description: !Sub Opens the admin API and the console of ${AWS::StackName}.
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  # Losing it signs every client out and no more, so it is neither retained nor adopted.
  AuthKey:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      Description: !Sub Protects the token keys, refresh tokens and client registrations of ${AWS::StackName}.
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  # Queues and the bus. A message stays hidden for longer than its function can run.

  CheckQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      VisibilityTimeout: 720
      MessageRetentionPeriod: 3600
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 3}

  DiscoveryQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      VisibilityTimeout: 720
      MessageRetentionPeriod: 14400
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 3}

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  EventBus:
    Type: AWS::Events::EventBus
    Properties:
      Name: !Sub ${AWS::StackName}-events

  # Roles. Each has what its function asks of AWS and no more; a test compares the two.

  GatewayRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref RuntimePolicy, !Ref UpstreamAccessPolicy, !If [AddsPolicy, !Ref UpstreamPolicyArn, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: gateway
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesConfigTable, !Ref ConfigTable, !Ref ExistingConfigTable]
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesStateTable, !Ref StateTable, !Ref ExistingStateTable]
              - Effect: Allow
                Action: [dynamodb:UpdateItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesStateTable, !Ref StateTable, !Ref ExistingStateTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["rate#*"]
              # A new request takes its place in the queue after the latest. A caller's sessions are counted, and its tasks and marks listed.
              - Effect: Allow
                Action: [dynamodb:Query]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesStateTable, !Ref StateTable, !Ref ExistingStateTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["approval#request", "session#*", "task#*", "mark#*"]
              # It adds records. It can read none, and can write no seal.
              - Effect: Allow
                Action: [dynamodb:PutItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesAuditTable, !Ref AuditTable, !Ref ExistingAuditTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["audit#*"]
              - Effect: Allow
                Action: [sqs:SendMessage]
                Resource: [!GetAtt CheckQueue.Arn, !GetAtt DiscoveryQueue.Arn]
              - Effect: Allow
                Action: [ssm:GetParameter]
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/mcpgate/${AWS::StackName}/address/*
              # This holds whatever UpstreamSecretArns and UpstreamPolicyArn allow.
              - Effect: Deny
                Action: [secretsmanager:GetSecretValue]
                Resource: [!Ref AdminToken, !If [MakesSealKey, !Ref SealKey, !Ref ExistingSealKey]]

  AdminRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref RuntimePolicy, !Ref UpstreamAccessPolicy, !If [AddsPolicy, !Ref UpstreamPolicyArn, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: admin
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesConfigTable, !Ref ConfigTable, !Ref ExistingConfigTable]
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesStateTable, !Ref StateTable, !Ref ExistingStateTable]
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesAuditTable, !Ref AuditTable, !Ref ExistingAuditTable]
              - Effect: Allow
                Action: [dynamodb:PutItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesAuditTable, !Ref AuditTable, !Ref ExistingAuditTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["audit#*"]
              - Effect: Allow
                Action: [sqs:SendMessage]
                Resource: !GetAtt DiscoveryQueue.Arn
              - Effect: Allow
                Action: [ssm:GetParameter]
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/mcpgate/${AWS::StackName}/address/*
              - Effect: Allow
                Action: [ssm:GetParameters, ssm:PutParameter, ssm:DeleteParameter]
                Resource: !Sub
                  - arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${Path}/*
                  - Path: !If [OwnsSecretsPath, !Sub "/mcpgate/${AWS::StackName}/secrets", !Ref ExistingSecretsPath]
              - Effect: Allow
                Action: [ssm:GetParametersByPath]
                Resource: !Sub
                  - arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${Path}
                  - Path: !If [OwnsSecretsPath, !Sub "/mcpgate/${AWS::StackName}/secrets", !Ref ExistingSecretsPath]
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: [!Ref AdminToken, !If [MakesSealKey, !Ref SealKey, !Ref ExistingSealKey]]

  # Strangers reach this function, so it has neither UpstreamAccessPolicy nor UpstreamPolicyArn.
  AuthRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref RuntimePolicy]
      Policies:
        - PolicyName: auth
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesConfigTable, !Ref ConfigTable, !Ref ExistingConfigTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["config", "blob#*"]
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesConfigTable, !Ref ConfigTable, !Ref ExistingConfigTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["grant#*"]
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesConfigTable, !Ref ConfigTable, !Ref ExistingConfigTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["signing#*"]
              # It notes who has signed in, and an issuer's failure.
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesStateTable, !Ref StateTable, !Ref ExistingStateTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["person#*"]
              - Effect: Allow
                Action: [dynamodb:Query, dynamodb:PutItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesStateTable, !Ref StateTable, !Ref ExistingStateTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["lifecycle#faults"]
              - Effect: Allow
                Action: [dynamodb:PutItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesAuditTable, !Ref AuditTable, !Ref ExistingAuditTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["audit#*"]
              - Effect: Allow
                Action: [ssm:GetParameter]
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/mcpgate/${AWS::StackName}/address/*
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: [!Ref AuthKey, !If [MakesEncryptionKey, !Ref EncryptionKey, !Ref ExistingEncryptionKey]]
              # These two are for an issuer's or a client's secret, and the proxy's.
              - Effect: Allow
                Action: [ssm:GetParameter]
                Resource: !Sub
                  - arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${Path}/*
                  - Path: !If [OwnsSecretsPath, !Sub "/mcpgate/${AWS::StackName}/secrets", !Ref ExistingSecretsPath]
              - !If
                - ReadsSecrets
                - {Effect: Allow, Action: [secretsmanager:GetSecretValue], Resource: !Ref UpstreamSecretArns}
                - !Ref AWS::NoValue
              - Effect: Deny
                Action: [secretsmanager:GetSecretValue]
                Resource: [!Ref AdminToken, !If [MakesSealKey, !Ref SealKey, !Ref ExistingSealKey]]
              # As in UpstreamAccessPolicy: for the Lambda service, and not for the function's code.
              - !If
                - InVpc
                - Effect: Allow
                  Action:
                    - ec2:CreateNetworkInterface
                    - ec2:DeleteNetworkInterface
                    - ec2:DescribeNetworkInterfaces
                    - ec2:DescribeSubnets
                    - ec2:AssignPrivateIpAddresses
                    - ec2:UnassignPrivateIpAddresses
                  Resource: "*"
                - !Ref AWS::NoValue
              - !If
                - InVpc
                - {Effect: Deny, Action: ["ec2:*"], Resource: "*", Condition: {"Null": {lambda:SourceFunctionArn: "false"}}}
                - !Ref AWS::NoValue

  HealthRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref RuntimePolicy, !Ref UpstreamAccessPolicy, !If [AddsPolicy, !Ref UpstreamPolicyArn, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: health
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesConfigTable, !Ref ConfigTable, !Ref ExistingConfigTable]
              # It reads a request for approval before it sends that request's notice.
              - Effect: Allow
                Action: [dynamodb:GetItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesStateTable, !Ref StateTable, !Ref ExistingStateTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["approval#request"]
              # It can change no approval. Runs and rate limits are out of its reach.
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesStateTable, !Ref StateTable, !Ref ExistingStateTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["lifecycle#*", "breaker#*", "session#*", "credential#*", "event#*", "discovery#*", "notice#*"]
              - Effect: Allow
                Action: [sqs:SendMessage]
                Resource: [!GetAtt CheckQueue.Arn, !GetAtt DiscoveryQueue.Arn]
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt CheckQueue.Arn
              # A round reads its servers' secrets ten at a time.
              - Effect: Allow
                Action: [ssm:GetParameters]
                Resource: !Sub
                  - arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${Path}/*
                  - Path: !If [OwnsSecretsPath, !Sub "/mcpgate/${AWS::StackName}/secrets", !Ref ExistingSecretsPath]
              - Effect: Deny
                Action: [secretsmanager:GetSecretValue]
                Resource: [!Ref AdminToken, !If [MakesSealKey, !Ref SealKey, !Ref ExistingSealKey]]

  DiscoveryRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref RuntimePolicy, !Ref UpstreamAccessPolicy, !If [AddsPolicy, !Ref UpstreamPolicyArn, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: discovery
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesConfigTable, !Ref ConfigTable, !Ref ExistingConfigTable]
              # It writes catalogs. Keys and the configuration's head are out of its reach.
              - Effect: Allow
                Action: [dynamodb:PutItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesConfigTable, !Ref ConfigTable, !Ref ExistingConfigTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["catalog#*", "blob#*"]
              - Effect: Allow
                Action: [dynamodb:DeleteItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesConfigTable, !Ref ConfigTable, !Ref ExistingConfigTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["blob#*"]
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesStateTable, !Ref StateTable, !Ref ExistingStateTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["lifecycle#*", "breaker#*", "session#*", "credential#*", "event#*", "discovery#*", "announce"]
              - Effect: Allow
                Action: [sqs:SendMessage, sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt DiscoveryQueue.Arn
              - Effect: Deny
                Action: [secretsmanager:GetSecretValue]
                Resource: [!Ref AdminToken, !If [MakesSealKey, !Ref SealKey, !Ref ExistingSealKey]]
              - !If
                - UsesCloudMap
                - {Effect: Allow, Action: [servicediscovery:DiscoverInstances], Resource: "*"}
                - !Ref AWS::NoValue

  SealRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref RuntimePolicy]
      Policies:
        - PolicyName: seal
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesConfigTable, !Ref ConfigTable, !Ref ExistingConfigTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["config", "blob#*"]
              - Effect: Allow
                Action: [dynamodb:Query]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesAuditTable, !Ref AuditTable, !Ref ExistingAuditTable]
              # It can alter no record.
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem]
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesAuditTable, !Ref AuditTable, !Ref ExistingAuditTable]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["seal#*"]
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: !If [MakesSealKey, !Ref SealKey, !Ref ExistingSealKey]
              # It can add an object, and can replace, read and delete none.
              - !If
                - SinkIsBucket
                - Effect: Allow
                  Action: [s3:PutObject]
                  Resource: !Sub
                    - arn:${AWS::Partition}:s3:::${Path}/*
                    - Path: !Join ["", !Split ["s3://", !Ref AuditSink]]
                  Condition: {"Null": {s3:if-none-match: "false"}}
                - !Ref AWS::NoValue
              - !If
                - SinkReadsSecret
                - Effect: Allow
                  Action: [ssm:GetParameter]
                  Resource: !Sub
                    - arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${Path}/${AuditSinkSecret}
                    - Path: !If [OwnsSecretsPath, !Sub "/mcpgate/${AWS::StackName}/secrets", !Ref ExistingSecretsPath]
                - !Ref AWS::NoValue
              - !If
                - SinkReadsProxySecret
                - Effect: Allow
                  Action: [ssm:GetParameter]
                  Resource: !Sub
                    - arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${Path}/${ProxySecret}
                    - Path: !If [OwnsSecretsPath, !Sub "/mcpgate/${AWS::StackName}/secrets", !Ref ExistingSecretsPath]
                - !Ref AWS::NoValue
              # CloudFormation cannot make ARNs of a list of names.
              - !If
                - SinkReadsCaSecrets
                - Effect: Allow
                  Action: [ssm:GetParameter]
                  Resource: !Sub
                    - arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${Path}/*
                    - Path: !If [OwnsSecretsPath, !Sub "/mcpgate/${AWS::StackName}/secrets", !Ref ExistingSecretsPath]
                - !Ref AWS::NoValue
              # This key is absent only when the Lambda service asks, and not the function's own code.
              - !If
                - SinkInVpc
                - Effect: Allow
                  Action: [ec2:CreateNetworkInterface, ec2:DeleteNetworkInterface, ec2:DescribeNetworkInterfaces, ec2:DescribeSubnets, ec2:AssignPrivateIpAddresses, ec2:UnassignPrivateIpAddresses]
                  Resource: "*"
                  Condition: {"Null": {lambda:SourceFunctionArn: "true"}}
                - !Ref AWS::NoValue

  # What Lambda itself needs for every function.
  RuntimePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt Log.Arn
          - !If
            - Traces
            - {Effect: Allow, Action: [xray:PutTraceSegments, xray:PutTelemetryRecords], Resource: "*"}
            - !Ref AWS::NoValue

  # What the four functions that talk to upstreams share: credentials, the bus and the network.
  UpstreamAccessPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [ssm:GetParameter]
            Resource: !Sub
              - arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${Path}/*
              - Path: !If [OwnsSecretsPath, !Sub "/mcpgate/${AWS::StackName}/secrets", !Ref ExistingSecretsPath]
          - Effect: Allow
            Action: [secretsmanager:GetSecretValue]
            Resource: !If [MakesEncryptionKey, !Ref EncryptionKey, !Ref ExistingEncryptionKey]
          # This holds whatever UpstreamSecretArns and UpstreamPolicyArn allow.
          - Effect: Deny
            Action: ["secretsmanager:*"]
            Resource: !Ref AuthKey
          # An assertion names the gateway as its issuer.
          - Effect: Allow
            Action: [ssm:GetParameter]
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/mcpgate/${AWS::StackName}/address/gateway
          - Effect: Allow
            Action: [events:PutEvents]
            Resource: !GetAtt EventBus.Arn
          - !If
            - ReadsSecrets
            - {Effect: Allow, Action: [secretsmanager:GetSecretValue], Resource: !Ref UpstreamSecretArns}
            - !Ref AWS::NoValue
          - !If
            - AssumesRoles
            - {Effect: Allow, Action: [sts:AssumeRole], Resource: !Ref UpstreamRoleArns}
            - !Ref AWS::NoValue
          - !If
            - InVpc
            - Effect: Allow
              Action:
                - ec2:CreateNetworkInterface
                - ec2:DeleteNetworkInterface
                - ec2:DescribeNetworkInterfaces
                - ec2:DescribeSubnets
                - ec2:AssignPrivateIpAddresses
                - ec2:UnassignPrivateIpAddresses
              Resource: "*"
            - !Ref AWS::NoValue
          # Those are for the Lambda service. This key is present only when the function's own code asks.
          - !If
            - InVpc
            - {Effect: Deny, Action: ["ec2:*"], Resource: "*", Condition: {"Null": {lambda:SourceFunctionArn: "false"}}}
            - !Ref AWS::NoValue

  # The log and the alarms. One group holds every function's lines, so one search finds a call and one filter every error.

  Log:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: !If [IsProd, RetainExceptOnCreate, Delete] # It holds the records that the audit table did not take.
    UpdateReplacePolicy: !If [IsProd, Retain, Delete]
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  ErrorsFilter:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref Log
      FilterPattern: '{ $.level = "ERROR" || $.record.status = "error" || $.record.status = "failure" || $.record.status = "timeout" }'
      MetricTransformations:
        - {MetricNamespace: !Sub "mcpgate/${AWS::StackName}", MetricName: Errors, MetricValue: "1", Unit: Count}

  AuditWritesLostFilter:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref Log
      FilterPattern: '{ $.msg = "audit write lost" }'
      MetricTransformations:
        - {MetricNamespace: !Sub "mcpgate/${AWS::StackName}", MetricName: AuditWritesLost, MetricValue: "1", Unit: Count}

  AuditSinkBehindFilter:
    Type: AWS::Logs::MetricFilter
    Condition: HasSink
    Properties:
      LogGroupName: !Ref Log
      FilterPattern: '{ $.msg = "audit sink behind" }'
      MetricTransformations:
        - {MetricNamespace: !Sub "mcpgate/${AWS::StackName}", MetricName: AuditSinkBehind, MetricValue: "1", Unit: Count}

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: MailsAlarms
    Properties: {TopicArn: !Ref AlarmTopic, Protocol: email, Endpoint: !Ref AlarmEmail}

  ErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A function logged an error, crashed or timed out. Search the log for the level ERROR.
      Namespace: !Sub mcpgate/${AWS::StackName}
      MetricName: Errors
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda turned requests to the gateway away. Raise MaxConcurrency, or the account's concurrency.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref GatewayFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  AuthThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda turned sign-ins or refreshes away. Look for a flood, or raise MaxAuthConcurrency or the account's concurrency.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref AuthFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  OpenBreakersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A server's breaker was open in two five-minute periods in a row. See `mcpgate status`.
      Namespace: !Sub mcpgate/${AWS::StackName}
      MetricName: OpenBreakers
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  AuditWritesLostAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The audit table did not take a record. The log has it, in a line with the message "audit write lost".
      Namespace: !Sub mcpgate/${AWS::StackName}
      MetricName: AuditWritesLost
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  AuditSinkBehindAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasSink
    Properties:
      AlarmDescription: Sealed records have waited over twenty minutes for the audit sink. `mcpgate status` says why.
      Namespace: !Sub mcpgate/${AWS::StackName}
      MetricName: AuditSinkBehind
      Statistic: Sum
      Period: 600 # Runs differ in length, so five minutes can pass without a line.
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A check or a discovery failed three times. The log says why. Purge the queue to clear this.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  HealthQuietAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The health function has not run for ten minutes.
      Namespace: AWS/Lambda
      MetricName: Invocations
      Dimensions: [{Name: FunctionName, Value: !Ref HealthFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

  # It watches the schedule's rule, since jobs from the queue invoke the function too.
  DiscoveryQuietAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The schedule has not invoked the discovery function for twenty minutes, so Cloud Map and DNS sources go unread.
      Namespace: AWS/Events
      MetricName: SuccessfulInvocationAttempts
      Dimensions: [{Name: RuleName, Value: !Ref DiscoveryFunctionTick}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 4
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

  SealQuietAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The seal function has not run for twenty minutes.
      Namespace: AWS/Lambda
      MetricName: Invocations
      Dimensions: [{Name: FunctionName, Value: !Ref SealFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 4
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

Outputs:
  McpUrl:
    Description: The endpoint for MCP clients.
    Value: !If [UsesHttpApi, !Sub "${HttpApi.ApiEndpoint}/mcp", !Sub "${GatewayFunctionUrl.FunctionUrl}mcp"]
  ConsoleUrl:
    Description: The web console.
    Value: !If [UsesHttpApi, !Sub "${HttpApi.ApiEndpoint}/console/", !Sub "${AdminFunctionUrl.FunctionUrl}console/"]
  NextStep:
    Description: The command that gives the gateway its configuration.
    Value: !Sub mcpgate apply --stack ${AWS::StackName} -f mcpgate.yaml
  GatewayUrl:
    Description: The base of the MCP endpoints, with no final slash.
    Value: !If [UsesHttpApi, !GetAtt HttpApi.ApiEndpoint, !Join ["", ["https://", !Select [2, !Split [/, !GetAtt GatewayFunctionUrl.FunctionUrl]]]]]
  AdminUrl:
    Description: The base of the admin API, with no final slash. It is the CLI's MCPGATE_URL.
    Value: !If [UsesHttpApi, !GetAtt HttpApi.ApiEndpoint, !Join ["", ["https://", !Select [2, !Split [/, !GetAtt AdminFunctionUrl.FunctionUrl]]]]]
  AuthUrl:
    Description: The base of the authorization server, with no final slash. An issuer with front sends people back to /oauth/callback there.
    Value: !If [UsesHttpApi, !GetAtt HttpApi.ApiEndpoint, !Join ["", ["https://", !Select [2, !Split [/, !GetAtt AuthFunctionUrl.FunctionUrl]]]]]
  AdminTokenSecret:
    Description: The secret whose string is the admin token.
    Value: !Ref AdminToken

  # To build on
  HttpApiId:
    Condition: UsesHttpApi
    Description: The API, with the stage $default, to map a custom domain to.
    Value: !Ref HttpApi
  EventBusName:
    Description: The bus that gets the gateway's events.
    Value: !Ref EventBus
  AlarmTopicArn:
    Description: The topic that gets the alarms.
    Value: !Ref AlarmTopic
  LogGroupName:
    Description: The log of all six functions.
    Value: !Ref Log
  MetricNamespace:
    Description: The namespace of the gateway's own metrics.
    Value: !Sub mcpgate/${AWS::StackName}
  DeadLetterQueueName:
    Description: The queue of jobs that kept failing.
    Value: !GetAtt DeadLetterQueue.QueueName
  GatewayFunctionName:
    Value: !Ref GatewayFunction
  AdminFunctionName:
    Value: !Ref AdminFunction
  AuthFunctionName:
    Value: !Ref AuthFunction
  HealthFunctionName:
    Value: !Ref HealthFunction
  DiscoveryFunctionName:
    Value: !Ref DiscoveryFunction
  SealFunctionName:
    Value: !Ref SealFunction
  UpstreamCallerRoles:
    Description: The roles that a SigV4 upstream, or a role in UpstreamRoleArns, must trust.
    Value: !Sub ${GatewayRole.Arn},${AdminRole.Arn},${HealthRole.Arn},${DiscoveryRole.Arn}
  AuditSinkRole:
    Condition: SinkIsBucket
    Description: The role that writes to the bucket, for another account's bucket policy or a KMS key's.
    Value: !GetAtt SealRole.Arn

  # To adopt: each is the value for a later stack's Existing parameter.
  ConfigTableName:
    Value: !If [MakesConfigTable, !Ref ConfigTable, !Ref ExistingConfigTable]
  StateTableName:
    Value: !If [MakesStateTable, !Ref StateTable, !Ref ExistingStateTable]
  AuditTableName:
    Value: !If [MakesAuditTable, !Ref AuditTable, !Ref ExistingAuditTable]
  EncryptionKeySecret:
    Value: !If [MakesEncryptionKey, !Ref EncryptionKey, !Ref ExistingEncryptionKey]
  SealKeySecret:
    Value: !If [MakesSealKey, !Ref SealKey, !Ref ExistingSealKey]
  SecretsPath:
    Description: The SSM path of what `mcpgate secrets set` stores. Deleting the stack leaves those parameters.
    Value: !If [OwnsSecretsPath, !Sub "/mcpgate/${AWS::StackName}/secrets", !Ref ExistingSecretsPath]
