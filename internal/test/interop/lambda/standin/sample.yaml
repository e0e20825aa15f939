servers:
  - id: notes
    url: http://host.docker.internal:5050/mcp
    network: private
    enabled: true
    allow_tools: [list_notes, get_note, save_note, delete_note]
    read_only_tools: [list_notes, get_note]
tenants:
  - id: acme
    allow_servers: [notes]
agents:
  - id: sample
    tenant: acme
    key: ${SAMPLE_KEY}
