package cli

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
)

// choiceFlag takes one of a few words, in any case, and completes them. An empty choice lets the flag clear its setting.
func choiceFlag[T ~string](cmd *cobra.Command, value *T, name, usage string, choices ...T) {
	var words []string
	for _, choice := range choices {
		if choice != "" {
			words = append(words, string(choice))
		}
	}
	if usage += ": " + strings.Join(words, ", "); *value != "" {
		usage += fmt.Sprintf(" (default %s)", *value)
	}
	cmd.Flags().Func(name, usage, func(text string) error {
		if transport, ok := config.ParseEnum[config.Transport](text); ok && slices.Contains(words, string(transport)) {
			text = string(transport)
		}
		if *value = T(strings.ToLower(text)); !slices.Contains(choices, *value) {
			return fmt.Errorf("choose from %s", strings.Join(words, ", "))
		}
		return nil
	})
	completeFlag(cmd, name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

// ifGiven returns value if its flag is on the command line, and otherwise nil, which an update leaves as it is.
func ifGiven[T any](cmd *cobra.Command, flag string, value T) *T {
	if !cmd.Flags().Changed(flag) {
		return nil
	}
	return &value
}

func durationFlag(cmd *cobra.Command, value *config.Duration, name, usage string) {
	if *value != 0 {
		usage += fmt.Sprintf(" (default %s)", *value)
	}
	cmd.Flags().Func(name, usage, func(text string) error { return value.UnmarshalText([]byte(text)) })
}

// timeFlag takes a time, or how long ago it was. For the end of a period, a date or a minute stands for its last moment.
func timeFlag(cmd *cobra.Command, value *time.Time, name, usage string, end bool) {
	cmd.Flags().Func(name, usage+", such as 2h, 7d, 2026-01-31 or 2026-01-31T09:00:00Z", func(text string) (err error) {
		*value, err = parseTime(text, time.Now(), end)
		return err
	})
}

func parseTime(text string, now time.Time, end bool) (time.Time, error) {
	text = strings.TrimSpace(text)
	if t, ok := audit.ParseBound(text, now.Location(), end); ok {
		return t, nil
	}
	_, notNumber := strconv.ParseFloat(text, 64) // 2026 could be a year, and 7 could be days.
	if age, err := config.ParseDuration(strings.TrimSuffix(text, " ago")); err == nil && notNumber != nil {
		return now.Add(-age.Std()), nil
	}
	return time.Time{}, errors.New("write an age such as 2h or 7d, a date such as 2026-01-31, or a time such as 2026-01-31T09:00:00Z")
}

// parseHeaders reads "Name: value" pairs. Its errors quote none, since a value may be a credential.
func parseHeaders(pairs []string) (map[string]string, error) {
	return parseHeadersOf(&config.Server{}, pairs)
}

// parseHeadersOf is parseHeaders for a server that may be a REST API.
func parseHeadersOf(server *config.Server, pairs []string) (map[string]string, error) {
	headers := map[string]string{}
	for i, pair := range pairs {
		name, value, found := strings.Cut(pair, ":")
		name, value = http.CanonicalHeaderKey(strings.TrimSpace(name)), strings.TrimSpace(value)
		if _, twice := headers[name]; !found || twice {
			return nil, fmt.Errorf("--header number %d is not 'Name: value', or repeats a name", i+1)
		}
		// This is what double quotes make of "Bearer ${secret:NAME}".
		if value == "" || strings.EqualFold(value, "Bearer") {
			return nil, fmt.Errorf("--header number %d has no value; put it in single quotes, or the shell takes ${…} away", i+1)
		}
		if err := server.CheckHeader(name, value); err != nil {
			return nil, fmt.Errorf("--header number %d: %w", i+1, err)
		}
		headers[name] = value
	}
	return headers, nil
}
