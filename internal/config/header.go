package config

import "strings"

// HeaderNamed returns a header's name as the entry spells it, if the entry has that header.
func (s *Server) HeaderNamed(name string) (string, bool) {
	for spelt := range s.Headers {
		if strings.EqualFold(spelt, name) {
			return spelt, true
		}
	}
	return "", false
}
