package file

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"mcpgate/internal/test/assert"
)

func TestManual(t *testing.T) {
	data, err := os.ReadFile("../../../docs/configuration.md")
	assert.NoError(t, err)
	manual := string(data)
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual, -1)
	if len(examples) == 0 {
		t.Error("the manual has no example")
	}
	for _, example := range examples {
		mustParse(t, example[1])
	}
	for name := range keysUsed(mustParse(t, fullFile(t))) {
		_, key, _ := strings.Cut(name, ".")
		if !strings.Contains(manual, key+"`") && !strings.Contains(manual, "## "+key) {
			t.Errorf("the manual does not mention %s", name)
		}
	}
}
