package demo

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type note struct {
	Title string `json:"title" jsonschema:"the note's title"`
	Text  string `json:"text" jsonschema:"what the note says"`
}

type noteTitle struct {
	Title string `json:"title" jsonschema:"the note's title"`
}

type noteTitles struct {
	Titles []string `json:"titles"`
}

// Notes returns a stateless server, of every revision, that keeps notes in memory.
// Its tools are list_notes, get_note, save_note and delete_note.
func Notes() http.Handler {
	var mu sync.Mutex
	notes := map[string]string{
		"welcome": "Every call through mcpgate is checked and recorded.",
		"on-call": "Page the platform team if a breaker stays open.",
		"q3-plan": "Superseded by the plan for the fourth quarter.",
	}
	server := newServer("notes")
	addTool(server, "list_notes", "List the titles of all notes.", func(struct{}) (noteTitles, error) {
		mu.Lock()
		defer mu.Unlock()
		return noteTitles{append([]string{}, slices.Sorted(maps.Keys(notes))...)}, nil
	})
	addTool(server, "get_note", "Read one note by its title.", func(in noteTitle) (note, error) {
		mu.Lock()
		defer mu.Unlock()
		text, ok := notes[in.Title]
		if !ok {
			return note{}, fmt.Errorf("there is no note called %q", in.Title)
		}
		return note{in.Title, text}, nil
	})
	addTool(server, "save_note", "Create a note, or replace its text.", func(in note) (note, error) {
		mu.Lock()
		defer mu.Unlock()
		notes[in.Title] = in.Text
		return in, nil
	})
	addTool(server, "delete_note", "Delete a note for good.", func(in noteTitle) (noteTitle, error) {
		mu.Lock()
		defer mu.Unlock()
		delete(notes, in.Title)
		return in, nil
	})
	server.AddPrompt(&mcp.Prompt{Name: "summarize", Description: "Summarize the notes."},
		func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			ask := &mcp.TextContent{Text: "Read each note, and summarize them all in three sentences."}
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: ask}}}, nil
		})
	return mcp.NewStreamableHTTPHandler(always(server), &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true})
}
