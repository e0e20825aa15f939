settings:
  tool_separator: __
  max_tool_name: 64
  public_url: https://gate.example.com/team
  admin_url: https://admin.example.com
  auth_url: https://auth.example.com
  allowed_origins:
    - https://app.example.com
  health_interval: 30s
  discovery_interval: 15m
  session_idle: 1h30m
  audit_retention: 90d
  audit_payloads: masked
  sign_in:
    registration: closed
    metadata_hosts: [claude.ai]
    private_metadata_hosts: [clients.corp.example]
    redirect_hosts: [localhost, claude.ai]
    redirect_schemes: [cursor]
    grant_ttl: 14d
  slack:
    signing_secret: ${secret:signing}
  approvals:
    ttl: 1h
    max_pending: 20
    max_argument_bytes: 65536
    webhook:
      url: ${secret:slack}
      secret: ${secret:signing}
      network: public
  broker:
    max_schema_chars: 12000
    max_argument_chars: 16000
    max_result_chars: 6000
  limits:
    request_bytes: 4194304
    json_depth: 128
    schema_bytes: 262144
    tools_per_server: 5000
    servers: 500
    sessions_per_caller: 32

servers:
  - id: github
    url: https://mcp.example.com/mcp
    description: Café issues – and repositories
    enabled: true
    transport: streamable-http
    network: public
    revision: "2025-11-25"
    session: client
    origin: registry:com.example/github
    headers:
      Authorization: Bearer ${secret:github}
    caller_assertion: true
    timeout: 45s
    max_response_bytes: 1048576
    breaker: {threshold: 5, base: 30s, max: 10m}
    allow_tools: [get_issue, create_issue, delete_repo, fetch.url]
    read_only_tools: [get_issue]
    allow_prompts: [triage]
    allow_resources: ['repo://acme/']
    allow_elicitation: true
    allow_sampling: true
    allow_roots: true
    allow_instructions: true
    check_arguments: lenient
    untrusted: true
    filters: [secret, card]
    argument_filters: [secret]
    accept_changes: true
    tools:
      create_issue:
        untrusted: false
        destinations: []
        filters: [badge]
        argument_filters: [ssn]
        skip_filters: [card]
      delete_repo:
        description: Deletes a repository for good.
        effect: destructive
        scopes: ['repo:admin']
        timeout: 20s
        rate_limit: {calls: 5, per: 1h}
      fetch.url:
        targets: [request.url]
        paths: [save_to]
        not_secret: [request.token]
        destinations: [request.url]
      merge_branch:
        revoked: true
        scopes: ['repo:admin']
    sandbox:
      root: /srv/{tenant}/{run}
      logical: /work
  - id: crm
    url: https://crm.example.com/${secret:crm}/mcp?region=eu
    allow_query: true
    query:
      key: ${secret:crm}
    auth:
      type: client-credentials
      client_id: gate
      private_key: ${secretsmanager:crm/key}
      token_url: https://login.example.com/token
      scopes: [crm.read]
  - id: notes
    url: http://127.0.0.1:9000/mcp
    network: private
    auth:
      type: authorization-code
      client_id: gate
      client_secret: ${NOTES_SECRET}
      issuer: https://login.example.com
      authorize_url: https://login.example.com/authorize
      token_url: https://login.example.com/token
      per_user: true
      authorize_params: {access_type: offline}
      omit_resource: true
      assume_pkce: true
  - id: agentcore
    url: https://runtime.example.com/mcp
    auth:
      type: sigv4
      service: bedrock-agentcore
      region: eu-west-1
      role_arn: arn:aws:iam::123456789012:role/mcp
  - id: shop
    url: https://api.example.com/v1
    openapi: apis/shop.yaml
    openapi_digest: sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
    include_tags: [orders]
    include_paths: [/orders]
    health_check: GET /health
    reply_headers: [X-Request-Id]
    fixed: {shop: north}
    allow_tools: [listOrders]
    tools:
      listOrders:
        fixed: {limit: 50}

tenants:
  - id: acme
    description: The product team
    allow_servers: [github]
    allow_tools: [github__get_issue]
    allow_workflows: [copy]
    groups:
      - name: support
        allow_servers: [github]
        allow_tools: [github__get_issue]
        allow_workflows: [copy]
    require_approval: write
    allow_self_approval: true
    confirm_own_calls: true
    max_extension: 8h
    target_scope: [example.com, 10.0.0.0/8]
    rate_limit: {calls: 600}
    person_rate_limit: {calls: 100}
    after_untrusted: require_approval
    trusted_destinations:
      - '@acme.com'
      - pat@partner.example
      - '*.acme.com'
      - DE02120300000000202051
    mark_ttl: 12h
    audit_payloads: none
    notices:
      - id: team
        type: slack
        url: ${secret:slack}
      - id: pager
        type: webhook
        url: ${secret:slack}
        secret: ${secret:signing}
        network: private
        kinds: [breaker, discovery]

agents:
  - id: ci
    tenant: acme
    description: Nightly triage
    owner: release-team
    scopes: ['repo:admin']
    read_only: true
    key: ${CI_KEY}
    skills: [triage]
    allow_workflows: [copy]
    system_prompt: |
      Be brief.
      Link each issue.
    rate_limit: {calls: 60, per: 1m}
    mark_scope: run

issuers:
  - url: https://login.example.com
    network: public
    audiences: ['api://gate']
    tenant: acme
    agent: ci
    mappings:
      - claim: groups
        value: engineers
        tenant: acme
        agent: ci
        scopes: ['repo:admin']
    tenant_claim: org
    person_claim: email
    groups_claim: groups
    client_id: console
    client_secret: ${secret:console}
    front: true
    front_only: true
    authorize_params: {access_type: offline}
    scopes: [openid]
    correct_metadata: true
    step_up: true

clients:
  - id: ide
    name: The company's IDE
    redirect_uris: ['http://localhost/callback']
    secret: ${secret:console}

operators:
  - id: oncall
    role: operator
    tenant: acme
    key: ${ONCALL_KEY}
    issuer: https://login.example.com
    claim: groups
    value: oncall
  - id: pat@example.com
    role: operator
    issuer: https://login.example.com
    value: 00u1a2b3c4
    slack: {workspace: T0001, user: U0001}

rules:
  - id: freeze
    action: require_approval
    message: Releases are frozen.
    cedar: |
      forbid (principal, action, resource);

filters:
  - id: badge
    pattern: EMP-[0-9]{6}
  - id: money
    detect: [card, iban]
    action: block
  - id: dlp
    url: https://dlp.example.com/check
    secret: ${secret:dlp-key}
    timeout: 3s
    network: private

skills:
  - id: triage
    description: Sort new issues
    tenants: [acme]
    tools: [github__get_issue, github__create_issue, mcpgate__copy]
    servers: [github]
    allow_workflows: [copy]
    allow_prompts: []
    allow_resources: ['repo://acme/docs/']
    scopes: ['repo:admin']
    overrides:
      github__create_issue:
        effect: destructive
        scopes: ['repo:write']
        require_approval: true
        timeout: 10s
        rate_limit: {calls: 1}
    prompts:
      - name: sort
        description: Sort one issue
        arguments:
          - {name: number, description: The issue, required: true}
        template: Sort issue {{number}}.

workflows:
  - id: copy
    description: Copy an issue
    tenants: [acme]
    input_schema:
      type: object
      properties:
        number: {type: integer, maximum: 9007199254740993}
    steps:
      - id: read
        tool: github__get_issue
        arguments:
          number: '{{input.number}}'
      - id: write
        tool: github__create_issue
        arguments:
          title: Copy of {{steps.read.title}}

sources:
  - id: ecs
    type: cloud-map
    namespace: tools.internal
    service: mcp
    scheme: http
    path: /mcp
    network: private
  - id: dns
    type: dns-srv
    name: _mcp._tcp.example.com
