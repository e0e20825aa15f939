// Package sandbox maps the paths that callers use onto an upstream's root, and back.
// It judges text alone: only the upstream can see where a symbolic link leads.
package sandbox

import (
	"cmp"
	"errors"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/unicode/norm"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/argument"
	"mcpgate/internal/mcp/refusal"
)

// A Mapping joins a logical root to the real one of a tenant and run. The nil Mapping changes nothing.
type Mapping struct {
	logical string
	root    string
	refused *refusal.Error // why there is no root
}

// The rules of a call that needs a run's directory and has no run that can name one, and of one with a path that is refused.
const (
	RuleRun   = "sandbox.run"
	RulePaths = "sandbox.paths"
)

// For returns the mapping for a call to server, or nil if the server has no sandbox.
// If the root cannot be made, the mapping refuses what has paths, and only that.
func For(server *config.Server, tenant, run string) *Mapping {
	root := server.Sandbox.Root
	if root == "" {
		return nil
	}
	m := &Mapping{logical: logicalRoot(server)}
	switch err := checkRoot(root); {
	case strings.Contains(root, "{tenant}") && !isSegment(tenant):
		m.refused = refusal.New(refusal.PolicyDenied, "sandbox.root", "This tenant's id cannot name a directory of the server's sandbox. Ask an operator to rename it.")
	case err != nil:
		m.refused = refusal.New(refusal.PolicyDenied, "sandbox.root", "The server's sandbox root %v. Ask an operator to correct it.", err)
	case NeedsRun(server) && run == "":
		m.refused = refusal.New(refusal.InvalidArguments, RuleRun,
			`This tool works in a directory that belongs to a run. Name one in the Mcpgate-Run header or in _meta["mcpgate/run"], and repeat the call.`)
	case NeedsRun(server) && !isSegment(run):
		m.refused = refusal.New(refusal.InvalidArguments, RuleRun,
			"This server keeps a directory for each run, and the run's name cannot be one. "+
				"Use up to 128 letters, digits, dots, dashes and underscores, starting with a letter or digit.")
	default:
		m.root = path.Clean(strings.NewReplacer("{tenant}", tenant, "{run}", run).Replace(root))
	}
	return m
}

// NeedsRun reports whether a server keeps a directory for each run.
func NeedsRun(server *config.Server) bool { return strings.Contains(server.Sandbox.Root, "{run}") }

// Root returns the real directory that the logical root stands for, or "" if it cannot be made.
func (m *Mapping) Root() string { return m.root }

// checkRoot refuses a root such as /srv/{tenant}-{run}, in which tenant a could
// reach the directories of tenant a-b by naming its run b-1.
func checkRoot(root string) error {
	for segment := range strings.SplitSeq(root, "/") {
		if strings.Contains(segment, "{tenant}") && strings.Contains(segment, "{run}") {
			return errors.New("must have {tenant} and {run} in separate directories")
		}
	}
	return nil
}

func logicalRoot(server *config.Server) string {
	return path.Clean(cmp.Or(server.Sandbox.Logical, "/workspace"))
}

// isSegment reports whether name is safe as one part of a path. A bad name is
// not rewritten, since two runs would then share a directory.
func isSegment(name string) bool {
	return name != "" && len(name) <= 128 && isAlphanumeric(rune(name[0])) && !strings.Contains(name, "..") &&
		!strings.ContainsFunc(name, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("._-", r) })
}

func isAlphanumeric(r rune) bool {
	return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// Inward returns arguments with the logical paths at the given dotted paths made
// real. The error is a *refusal.Error.
func (m *Mapping) Inward(arguments jsontext.Value, paths []string) (jsontext.Value, error) {
	if m == nil || len(paths) == 0 {
		return arguments, nil
	}
	if m.refused != nil {
		return nil, m.refused
	}
	return rewrite(arguments, paths, m.logical, m.inward)
}

// NormalizePaths returns arguments with each path cleaned and made absolute under the logical root, so that
// a rule about /workspace/a also matches ./a.
func NormalizePaths(server *config.Server, arguments jsontext.Value, paths []string) (jsontext.Value, error) {
	if server.Sandbox.Root == "" || len(paths) == 0 {
		return arguments, nil
	}
	root := logicalRoot(server)
	return rewrite(arguments, paths, root, func(text string) (string, error) {
		relative, _, err := resolve(root, text)
		return path.Join(root, relative), err
	})
}

func rewrite(arguments jsontext.Value, paths []string, logical string, change func(string) (string, error)) (_ jsontext.Value, err error) {
	// A path listed twice must not be mapped twice.
	for _, name := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		if arguments, err = argument.Rewrite(arguments, name, change); err != nil {
			if errors.Is(err, argument.ErrTooLong) {
				return nil, refusal.New(refusal.TooLarge, RulePaths, "The call was not sent: with its paths made absolute, %v. Give fewer paths.", err)
			}
			code := refusal.InvalidArguments
			if errors.Is(err, errOutside) {
				code = refusal.OutOfScope
			}
			return nil, refusal.New(code, RulePaths, "The call was not sent: %v. Give a path inside %s, or relative to it.", err, logical)
		}
	}
	return arguments, nil
}

var (
	errOutside   = errors.New("leaves the sandbox")
	errCharacter = errors.New("holds a backslash or a control character")
	errURI       = errors.New("is a URI other than a plain file:///path")
)

func (m *Mapping) inward(text string) (string, error) {
	relative, isURI, err := resolve(m.logical, text)
	if err != nil {
		return "", err
	}
	mapped := path.Join(m.root, relative)
	if strings.HasSuffix(text, "/") && mapped != "/" {
		mapped += "/" // Tools such as cp and rsync give it a meaning.
	}
	if isURI {
		return "file://" + escape(mapped), nil
	}
	return mapped, nil
}

func escape(p string) string { return (&url.URL{Path: p}).EscapedPath() }

// resolve returns where a path or file URI leads, relative to the logical root.
func resolve(logical, text string) (relative string, isURI bool, err error) {
	if isURI = strings.HasPrefix(strings.ToLower(text), "file:") || strings.Contains(text, "://"); isURI {
		if text, err = pathOfURI(text); err != nil {
			return "", true, err
		}
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r == '\\' || unicode.IsControl(r) }) {
		return "", isURI, errCharacter
	}
	if relative = path.Clean(text); path.IsAbs(text) {
		var inside bool
		if relative, inside = strings.CutPrefix(relative+"/", strings.TrimSuffix(logical, "/")+"/"); !inside {
			return "", isURI, errOutside
		}
	}
	if hasDotDot(relative) {
		return "", isURI, errOutside
	}
	return relative, isURI, nil
}

func pathOfURI(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "file" || u.User != nil || (u.Host != "" && u.Host != "localhost") ||
		!path.IsAbs(u.Path) || strings.ContainsAny(text, "?#") {
		return "", errURI
	}
	return u.Path, nil
}

// hasDotDot reports whether a cleaned path has a ".." left in it, or would have one
// for an upstream that decodes, normalizes or trims what it is given.
func hasDotDot(relative string) bool {
	decoder := strings.NewReplacer("%25", "%", "%2e", ".", "%2f", "/", "%5c", "/", `\`, "/")
	text := strings.ToLower(norm.NFKC.String(relative))
	for range 4 {
		if !strings.Contains(text, "%") {
			break
		}
		text = decoder.Replace(text)
	}
	for segment := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '/' || r == '\\' }) {
		if strings.TrimSpace(segment) == ".." {
			return true
		}
	}
	return false
}
