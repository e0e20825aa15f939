package file

import (
	"fmt"

	"github.com/aymanbagabas/go-udiff"

	"mcpgate/internal/config"
	"mcpgate/internal/config/file/tree"
	"mcpgate/internal/mcp/wire"
)

// Export returns doc as YAML that Parse reads back the same. References stay references.
// A literal key in a URL is hidden, until config.Document.RestoreKeys.
func Export(doc *config.Document) ([]byte, error) {
	encoded, err := wire.Marshal(doc.Shown())
	if err != nil {
		return nil, fmt.Errorf("export configuration: %w", err)
	}
	root, err := tree.ReadJSON(string(encoded))
	if err != nil {
		return nil, fmt.Errorf("export configuration: %w", err)
	}
	if len(root.Fields) == 0 {
		return []byte("servers: []\n"), nil
	}
	return root.YAML()
}

// Diff returns the unified difference between two documents' exports, or "" if there is none.
func Diff(a, b *config.Document) string {
	return udiff.Unified("before", "after", exportText(a), exportText(b))
}

func exportText(doc *config.Document) string {
	if doc == nil {
		doc = &config.Document{}
	}
	text, err := Export(doc)
	if err != nil {
		return "# " + err.Error() + "\n"
	}
	return string(text)
}
