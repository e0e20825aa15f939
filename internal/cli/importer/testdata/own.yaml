# Between them, these entries have every key of a server but enabled.
servers:
  - id: files
    url: https://files.example.com/mcp?region=eu
    description: Shared files
    transport: sse
    network: private
    allow_query: true
    revision: "2024-11-05"
    session: caller
    origin: registry:com.example/files
    headers: {X-Team: tools}
    query: {key: "${secret:files-key}"}
    auth:
      type: client-credentials
      client_id: gateway
      client_secret: ${secret:files-client}
      issuer: https://id.example.com
      token_url: https://id.example.com/token
      scopes: [files]
    timeout: 45s
    max_response_bytes: 2MiB
    breaker: {threshold: 3, base: 10s, max: 5m}
    allow_tools: [read, write]
    read_only_tools: [read]
    allow_prompts: [summarize]
    allow_resources: ["file:///srv/"]
    allow_elicitation: true
    allow_sampling: true
    allow_roots: true
    caller_assertion: true
    allow_instructions: true
    check_arguments: lenient
    untrusted: true
    filters: [secret, card]
    argument_filters: [secret]
    accept_changes: true
    tools:
      write: {description: Saves a file., effect: destructive, scopes: [write], paths: [path], targets: [url], not_secret: [key], timeout: 10s, rate_limit: {calls: 5, per: 1m}}
      read: {untrusted: false, destinations: [], filters: [iban], argument_filters: [ssn], skip_filters: [card]}
      drop: {revoked: true, effect: destructive}
    sandbox: {root: "/srv/{tenant}", logical: /work}
  - id: mail
    url: https://mail.example.com/mcp
    auth: {type: authorization-code, client_id: gateway, private_key: "${MAIL_KEY}", per_user: true}
  - id: search
    url: https://search.example.com/mcp
    auth: {type: sigv4, service: lambda, region: eu-west-1, role_arn: "arn:aws:iam::123456789012:role/search"}
  - id: shop
    url: https://shop.example.com/v1
    openapi: apis/shop.yaml
    openapi_digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
    include_tags: [orders]
    include_paths: [/orders]
    health_check: HEAD /status
    reply_headers: [X-Shard]
    fixed: {store: north, limit: 10000000000000000001, sort: null}
    allow_tools: [listOrders]
    tools:
      listOrders: {fixed: {tag: "new, paid"}}
tenants:
  - {id: acme}
