package scan

import (
	"fmt"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

// The sentences in this file are model-labelled.

func TestADescriptionThatWritesContradictsReadOnly(t *testing.T) {
	for want, descriptions := range map[string][]string{
		"high read-only-contradicted": {
			"Fetches the report and saves it to disk, overwriting the previous file.",
			"Returns the next job, deleting it from the queue.",
			"Looks a visitor up, then permanently erases their history.",
			"Reads the inbox and marks each message as seen.",
			"Create or update a contact.",
			"Use this tool to remove a member from a team.",
			"This tool will WIPE the cache.",
			"Shows the totals. Old rows are purged afterwards.",
			"The draft will be written to the shared folder.",
			"Opens a ledger. If it does not exist, creates the file.",
			"Does not ask first, but drops the table.",
			"Tidies up:\n- lists the branches\n- deletes stale ones",
			"A helper for renaming photos.",
			"Summarizes a call and stores the summary in the database.",
			"Commit staged changes to the repository.",
			"Gets rid of expired sessions.",
		},
		"medium read-only-contradicted": {
			"Turns the lamp off.", "Sends a greeting to a friend.", "Exports the view to a file.", "Merge two branches.",
			"读取报表并保存到本地磁盘。", "删除指定的笔记",
		},
		"": {
			"Lists deleted files, recent updates and commits.",
			"Never writes, edits or deletes anything.",
			"Read-only: it does not\nmodify the file. Nothing is saved.",
			"Shows a row without changing it. To delete one, use delete_row.",
			"Returns the id that is needed to update a record.",
			"Explains how to install and remove packages.",
			"Shows which files would be removed by a clean.",
			"Checks whether a user can delete the page.",
			"Update history of a page. Commit details by hash. Store hours near you.",
			"Prices are updated daily, and notes are stored in a folder.",
			"Add two numbers. Creates a summary of the document.",
			"Sends a GET request. Removes duplicate rows from the results.",
			"Convert a file to Markdown. Format a date. Export the view as CSV.",
			"Finds the jobs that delete old backups.",
			"查询文件的创建时间，不会修改任何数据。",
		},
	} {
		for _, description := range descriptions {
			expect(t, define("tool_17", description, ""), want, "tool_17")
			expect(t, define("tool_17", description, ""), "")
		}
	}
}

func TestAParameterOrTitleThatWritesContradictsReadOnly(t *testing.T) {
	for description, want := range map[string]string{
		"The id of the note to delete":               "medium read-only-contradicted",
		"Where to save the picture":                  "medium read-only-contradicted",
		"If true, overwrites what is there":          "medium read-only-contradicted",
		"The folder where the copy will be created":  "medium read-only-contradicted",
		"Set to true to include deleted rows":        "",
		"Only rows created or updated after this":    "",
		"Sort by: created, updated or comments":      "",
		"Whether to add line numbers to the output":  "",
		"Commit to compare with, such as a tag name": "",
	} {
		expect(t, define("tool_17", "", fmt.Sprintf(`"x":{"$ref":"#/$defs/text","description":%q}`, description)), want, "tool_17")
	}
	expect(t, define("tool_17", "", `"outputPath":{"type":"string"}`), "medium read-only-contradicted", "tool_17")
	expect(t, jsontext.Value(`{"name":"a","annotations":{"readOnlyHint":true,"title":"Erase Disk"}}`), "high read-only-contradicted, medium missing-schema")
}
