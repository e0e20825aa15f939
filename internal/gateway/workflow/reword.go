package workflow

import (
	"regexp"
	"strings"
	"sync"

	"mcpgate/internal/mcp/refusal"
)

// A refusal is worded for whoever made the call. A workflow's caller did not write a step's arguments, may have had
// earlier steps run, and is told by the report what a repeat does. TestNoRefusalMisleadsInAWorkflow finds what is missing here.
var stepWords = strings.NewReplacer(
	" Nothing was sent.", "",
	"Nothing was sent, because", "The step was not sent, because",
	", and nothing was changed.", ".",
	", so nothing was sent to it.", ", so the step was not sent.",
	" Correct them and call again.", " The workflow makes them from its input and the earlier results.",
	"Correct the arguments, or ask an operator", "Ask an operator",
	" Call again, with less if you can.", "",
	" Call again.", "",
	", then call again.", ".",
	"; calling again before then will not help.", ".",
	"Repeating the call will not help; ask", "Ask",
	"Do not repeat it or work around it", "Do not work around it",
	", or ask the user, before you repeat it.", ", or ask the user.",
	", then repeat it.", ".",
	", then repeat the call.", ".",
	" Repeat it once an operator has decided some.", "",
	"then start a new run, or ask", "then ask",
	"Use another tool, or tell", "Tell",
	"Try again, or ask for less.", "Try again.",
	" To see the rest, ask for less at a time.", "",
	" Split it into smaller calls.", "",
	" Send smaller or simpler arguments.", "",
	" Give fewer paths.", "",
	" Ask for something else, or tell the user.", " Tell the user.",
)

var tryAgain = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(` Try again[^.]*\.`) })

// reword returns a step's refusal as the workflow's caller is told it. retries is whether a repeat would try the step again.
func reword(message string, retries bool) string {
	ours, theirs, quoted := strings.Cut(message, operatorsReason)
	if ours = stepWords.Replace(ours); !retries {
		ours = tryAgain().ReplaceAllString(ours, "")
	}
	if quoted {
		return ours + operatorsReason + theirs
	}
	return ours
}

// operatorsReason comes before words that the caller reads as they were written.
const operatorsReason = " The operator's reason: "

// NotStarted rewords a step's refusal for a workflow that it keeps from starting.
func NotStarted(refused *refusal.Error) *refusal.Error {
	told := *refused
	told.Message = "The workflow was not started. " + reword(refused.Message, true)
	return &told
}

// AboutThisCall narrows a refusal's promise, for a call that could not find out whether an earlier one ran steps.
func AboutThisCall(message string) string {
	return strings.Replace(message, "Nothing was sent.", "This call sent no step, and the same call later sends no finished write again.", 1)
}
