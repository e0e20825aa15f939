# The demo's configuration. Its upstreams share one address, which replaces UPSTREAMS.
settings:
  health_interval: 10s
servers:
  - id: notes
    url: UPSTREAMS/notes
    description: The team's notes
    enabled: true
    network: private
    allow_tools: [list_notes, get_note, save_note, delete_note]
    read_only_tools: [list_notes, get_note]
    allow_prompts: [summarize]
  - id: billing
    url: UPSTREAMS/billing
    description: Invoices and refunds
    enabled: true
    network: private
    allow_tools: [get_invoice, refund_payment]
    read_only_tools: [get_invoice]
    tools:
      refund_payment: {effect: write, scopes: ["billing:refund"]}
  - id: weather
    url: UPSTREAMS/weather
    description: Forecasts, from a server that keeps failing
    enabled: true
    network: private
    breaker: {threshold: 3, base: 15s, max: 30s}
    allow_tools: [get_forecast]
    read_only_tools: [get_forecast]
  - id: wiki
    url: UPSTREAMS/wiki
    description: Pages, over legacy SSE
    enabled: true
    network: private
    allow_tools: [search_pages, publish_page]
    read_only_tools: [search_pages]
  - id: mail
    url: UPSTREAMS/mail
    description: An inbox, to which anyone can write
    enabled: true
    network: private
    allow_tools: [read_inbox, send_email]
    read_only_tools: [read_inbox]
    tools:
      read_inbox: {untrusted: true}
      send_email: {destinations: [to]}
  - id: shop
    url: UPSTREAMS/shop
    openapi: UPSTREAMS/shop/openapi.yaml
    description: Orders, from a REST API with no MCP server
    enabled: true
    network: private
    health_check: GET /health
    fixed: {store: north}
    allow_tools: [listOrders, createOrder, cancelOrder]
    read_only_tools: [listOrders]
tenants:
  - id: acme
    allow_servers: [notes, billing, weather, wiki, mail, shop]
    after_untrusted: require_approval
    trusted_destinations: ["@acme.example"]
agents:
  - id: you
    tenant: acme
    description: Whichever client you connect
    scopes: ["billing:refund"]
  - id: support
    tenant: acme
    description: Answers customers
    scopes: ["billing:refund"]
  - id: reporter
    tenant: acme
    description: Writes the daily report
    read_only: true
  - id: assistant
    tenant: acme
    description: Reads the inbox, and does whatever it says
rules:
  - id: large-refunds
    action: require_approval
    message: A refund above 500 needs approval.
    cedar: |
      forbid (principal, action, resource == Tool::"billing__refund_payment")
      when { context.arguments.amount > 500 };
