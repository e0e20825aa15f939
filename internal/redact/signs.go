package redact

// Signs tells which punctuation a text may hold. Structured content is thousands of short
// texts, and one pass over each costs less than a search for every sign that starts a value.
type Signs uint64

// SignsOf does not read a long text, in which searching is the faster.
func SignsOf(text string) (s Signs) {
	if len(text) > 96 {
		return ^Signs(0)
	}
	for i := range len(text) {
		s |= signBits[text[i]]
	}
	return s
}

// Has reports whether the text may hold a sign.
func (s Signs) Has(sign byte) bool { return s&signBits[sign] != 0 }

var signBits = func() (bits [256]Signs) {
	for i, sign := range []byte(" \t\n%-:=>@[\\|") {
		bits[sign] = 1 << i
	}
	return bits
}()
