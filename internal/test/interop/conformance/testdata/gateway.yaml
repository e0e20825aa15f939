# The gateway in front of the Go SDK's conformance server. The test fills in the two addresses.
settings:
  allowed_origins: [SHIM_URL]
tenants:
  - {id: acme, allow_servers: [suite]}
agents:
  - {id: ci, tenant: acme, key: "${AGENT_KEY}"}
servers:
  - id: suite
    url: UPSTREAM_URL
    network: private
    enabled: true
    allow_elicitation: true
    allow_sampling: true
    allow_roots: true
    allow_resources: ["test://"]
    allow_prompts:
      - test_simple_prompt
      - test_prompt_with_arguments
      - test_prompt_with_embedded_resource
      - test_prompt_with_image
      - test_input_required_result_prompt
    allow_tools:
      - test_simple_text
      - test_image_content
      - test_audio_content
      - test_embedded_resource
      - test_multiple_content_types
      - test_tool_with_logging
      - test_tool_with_progress
      - test_error_handling
      - test_sampling
      - test_elicitation
      - test_elicitation_sep1034_defaults
      - test_elicitation_sep1330_enums
      - json_schema_2020_12_tool
      - test_reconnection
      - test_x_mcp_header
      - test_missing_capability
      - test_streaming_elicitation
      - test_logging_tool
      - test_trigger_tool_change
      - test_trigger_prompt_change
      - test_input_required_result_elicitation
      - test_input_required_result_sampling
      - test_input_required_result_list_roots
      - test_input_required_result_request_state
      - test_input_required_result_multiple_inputs
      - test_input_required_result_multi_round
      - test_input_required_result_tampered_state
      - test_input_required_result_capabilities
