package console

import (
	"mcpgate/internal/admin"
)

type executionsPage struct {
	Items []admin.Execution
	More  string
}

func showExecutions(r *request) error {
	found, err := r.admin.ListExecutions(r.ctx, r.operator, admin.ExecutionQuery{Paging: admin.Paging{Limit: rowsPerPage, Cursor: r.field("cursor")}})
	if err != nil {
		return err
	}
	return r.show("executions", "Executions", executionsPage{found.Items, r.more(found.Next)})
}

type executionPage struct {
	admin.Execution
	Typed string // as in approvalPage
}

func showExecution(r *request) error {
	found, err := r.admin.Execution(r.ctx, r.operator, r.ref())
	if err != nil {
		return err
	}
	return r.show("execution", "Execution of "+found.Workflow, executionPage{found, r.typedReason()})
}

func cancelExecution(r *request) error {
	found, err := r.admin.CancelExecution(r.ctx, r.operator, admin.CancelInput(r.decision()))
	if err != nil {
		return err
	}
	return r.done("executions/"+found.ID, notice{Text: "Cancelled. Nothing was undone. The caller's next repeat is told what ran."})
}

func resolveExecution(tookEffect bool) handler {
	return func(r *request) error {
		found, err := r.admin.ResolveExecution(r.ctx, r.operator, admin.ResolveInput{ID: r.id(), TookEffect: &tookEffect, Seen: r.seen()})
		if err != nil {
			return err
		}
		text := "Noted that the step took no effect. It is sent again when the caller repeats the call."
		if tookEffect {
			text = "Noted that the step took effect. It is not sent again, and any later steps run when the caller repeats the call."
		}
		return r.done("executions/"+found.ID, notice{Text: text, Warnings: found.Warnings})
	}
}
