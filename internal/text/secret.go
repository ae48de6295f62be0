package text

import (
	"math"
	"os"
	"regexp"
	"strings"
)

const hidden = "***"

const secretName = `(?:(?:[\w.-]*[-_])?(?:key|token|authorization|connect[-_]code)|[\w.-]*(?:api[-_]?keys?|secret|password|passwd))`

// unseen is a character that Clean drops, so it does not end a secret.
const unseen = `(?-i:[^\PC\s])`

var (
	secretText = []func() *regexp.Regexp{
		Pattern(`(?i)(\b(?:bearer|basic) )[\w.~+/=-]{6,}(?:` + unseen + `[\w.~+/=-]*)*`),
		Pattern(`(?i)(\b` + secretName + `["']?(?:=|: ?)\[?["']?)[^\s"',&]+`),
		Pattern(`(?i)(--` + secretName + ` )[^\s-]\S*`),
		Pattern(`(://)[^/\s@]+(@)`),
		Pattern(`(://[^\s?"']*\?)[^\s"']+`), // a signed URL has its secret in the query
		Pattern(`()\b(?:hf_|sk-)[\w-]{16,}(?:` + unseen + `[\w-]*)*`),
	}
	anyHome = Pattern(`(^|[\s="':,])(?:/home/[^/\s]+|/Users/[^/\s]+|/root)(/|$)`)
)

// Scrub is Clean, with secrets and home folders taken out.
func Scrub(s string) string {
	// Dropping a control character can join a name to its secret, or to the word before it.
	s = HideSecrets(withoutEscapes(s))
	if cleaned := clean(s, math.MaxInt); cleaned != s {
		s = HideSecrets(cleaned)
	}
	return Clean(Unhome(s))
}

// HideSecrets masks the keys, passwords and signed URLs in free text, such as a line of a log.
func HideSecrets(s string) string {
	for _, re := range secretText {
		s = re().ReplaceAllString(s, "${1}"+hidden+"${2}")
	}
	return s
}

// Unhome writes ~ for a home folder, which gives away a user's name.
func Unhome(s string) string {
	if !strings.Contains(s, "/") {
		return s
	}
	home, err := os.UserHomeDir()
	if err == nil && len(home) > 1 {
		s = strings.ReplaceAll(s, strings.TrimSuffix(home, "/")+"/", "~/")
	}
	return anyHome().ReplaceAllString(s, "${1}~${2}")
}
