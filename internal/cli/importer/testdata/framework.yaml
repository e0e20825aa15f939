agent:
  name: triage
  proxy_servers:
    - name: crm
      description: Café customers
      endpoint: https://crm.example.com/mcp
      transport: streamable_http
      headers_env:
        X-Api-Key: CRM_KEY
      allowlist: [get_customer, list_orders]
      enabled: true
      timeout_seconds: 20
  mcp_servers:
    billing:
      url: https://billing.internal/mcp
      credentials_ref: billing/token
      allow_tools:
        - refund
        - "*"
