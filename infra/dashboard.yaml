AWSTemplateFormatVersion: "2010-09-09"
Description: A CloudWatch dashboard for an mcpgate stack

# Each is the gateway stack's output of the same name.
Parameters:
  MetricNamespace: {Type: String}
  LogGroupName: {Type: String}
  DeadLetterQueueName: {Type: String}
  GatewayFunctionName: {Type: String}
  AdminFunctionName: {Type: String}
  HealthFunctionName: {Type: String}
  DiscoveryFunctionName: {Type: String}
  SealFunctionName: {Type: String}

Resources:
  # The gateway sends no zeros, so a gap in one of its lines means none.
  # The two tables are log queries, billed by the bytes that each refresh scans.
  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region} # Names are shared by all regions.
      DashboardBody: !Sub |
        {"start": "-PT6H", "widgets": [
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Calls", "region": "${AWS::Region}", "period": 300, "stat": "Sum", "metrics": [
              ["${MetricNamespace}", "CallDuration", {"stat": "SampleCount", "label": "not refused"}],
              ["${MetricNamespace}", "CallErrors", {"label": "failed"}],
              ["${MetricNamespace}", "CallRefusals", {"label": "refused"}],
              ["${MetricNamespace}", "CallFaults", {"label": "by the gateway's fault"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Call duration, upstream included", "region": "${AWS::Region}", "period": 300, "metrics": [
              ["${MetricNamespace}", "CallDuration", {"stat": "p50", "label": "p50"}],
              ["${MetricNamespace}", "CallDuration", {"stat": "p99", "label": "p99"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Requests turned away", "region": "${AWS::Region}", "period": 300, "stat": "Sum", "metrics": [
              ["${MetricNamespace}", "RejectedRequests", {"label": "no valid credential"}],
              ["AWS/Lambda", "Throttles", "FunctionName", "${GatewayFunctionName}", {"label": "throttled by Lambda"}]]}},

          {"type": "metric", "width": 6, "height": 6, "properties": {
            "title": "Open breakers", "region": "${AWS::Region}", "period": 300, "stat": "Maximum", "metrics": [
              ["${MetricNamespace}", "OpenBreakers"]]}},
          {"type": "metric", "width": 6, "height": 6, "properties": {
            "title": "The gateway's own faults", "region": "${AWS::Region}", "period": 300, "stat": "Sum", "metrics": [
              ["${MetricNamespace}", "Errors", {"label": "errors logged"}],
              ["${MetricNamespace}", "AuditWritesLost", {"label": "audit writes lost"}],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetterQueueName}", {"stat": "Maximum", "label": "dead letters"}]]}},
          {"type": "metric", "width": 6, "height": 6, "properties": {
            "title": "Requests in flight", "region": "${AWS::Region}", "period": 300, "stat": "Maximum", "metrics": [
              ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${GatewayFunctionName}", {"label": "gateway"}],
              ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${AdminFunctionName}", {"label": "admin"}]]}},
          {"type": "metric", "width": 6, "height": 6, "properties": {
            "title": "Background runs", "region": "${AWS::Region}", "period": 300, "stat": "Sum", "metrics": [
              ["AWS/Lambda", "Invocations", "FunctionName", "${HealthFunctionName}", {"label": "health"}],
              ["AWS/Lambda", "Invocations", "FunctionName", "${DiscoveryFunctionName}", {"label": "discovery"}],
              ["AWS/Lambda", "Invocations", "FunctionName", "${SealFunctionName}", {"label": "seal"}]]}},

          {"type": "log", "width": 12, "height": 8, "properties": {
            "title": "Busiest tools", "region": "${AWS::Region}", "view": "table",
            "query": "SOURCE '${LogGroupName}' | filter msg = 'call' | stats count(*) as calls, pct(CallDuration, 99) as p99_ms by tenant, tool, outcome | sort calls desc | limit 20"}},
          {"type": "log", "width": 12, "height": 8, "properties": {
            "title": "Latest errors", "region": "${AWS::Region}", "view": "table",
            "query": "SOURCE '${LogGroupName}' | filter level = 'ERROR' | fields @timestamp, msg, error, call | sort @timestamp desc | limit 20"}}
        ]}

Outputs:
  DashboardName:
    Description: The dashboard's name in CloudWatch.
    Value: !Ref Dashboard
