package policy

import "mcpgate/internal/config"

// OwnScheme starts the URIs of the gateway's own resources.
const OwnScheme = config.Self + "://"

// An OwnPrompt is a prompt that the gateway serves itself.
type OwnPrompt struct {
	config.Prompt
	Public    string
	IsLiteral bool // the text has no placeholders
}

// OwnPrompts returns mcpgate__system, the agent's system prompt, and mcpgate__<skill>__<name> for each prompt of a skill.
func (a Access) OwnPrompts() (prompts []OwnPrompt) {
	if a.lacksEndpoint() {
		return nil
	}
	view := a.policy.view
	if agent := view.Agent(a.caller.Agent); agent != nil && agent.SystemPrompt != "" {
		system := config.Prompt{Description: "The system prompt of the agent " + agent.ID + ".", Template: agent.SystemPrompt}
		prompts = append(prompts, OwnPrompt{system, view.PublicName(config.Self, config.SystemPrompt), true})
	}
	for _, skill := range a.Skills() {
		for _, prompt := range skill.Prompts {
			prompts = append(prompts, OwnPrompt{prompt, view.SkillPromptName(skill.ID, prompt.Name), false})
		}
	}
	return prompts
}

// An OwnResource is a resource that the gateway serves itself. It describes one entry, or with none set it is the status.
type OwnResource struct {
	URI      string
	Agent    *config.Agent
	Skill    *config.Skill
	Workflow *config.Workflow
}

// OwnResources returns a status, each agent of the caller's tenant, and each skill and workflow of the caller's.
func (a Access) OwnResources() []OwnResource {
	if a.lacksEndpoint() {
		return nil
	}
	view, resources := a.policy.view, []OwnResource{{URI: OwnScheme + "status"}}
	for _, agent := range a.policy.Agents(a.caller.Tenant) {
		resources = append(resources, OwnResource{URI: OwnScheme + "agents/" + agent.ID, Agent: agent})
	}
	for _, skill := range a.Skills() {
		resources = append(resources, OwnResource{URI: OwnScheme + "skills/" + skill.ID, Skill: skill})
	}
	for i := range view.Workflows {
		if flow := &view.Workflows[i]; a.SeesWorkflow(flow) {
			resources = append(resources, OwnResource{URI: OwnScheme + "workflows/" + flow.ID, Workflow: flow})
		}
	}
	return resources
}

// lacksEndpoint reports whether the request came to the endpoint of a skill that the caller does not have.
func (a Access) lacksEndpoint() bool { return a.skill != "" && len(a.Skills()) == 0 }
