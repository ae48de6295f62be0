package stream

import (
	"reflect"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"llmtop/internal/text"
)

func FuzzParse(f *testing.F) {
	f.Add(`{"host":"a\u001b[2J","status":{"models":[{"name":"m\n","settings":{"flags":["\u202e"]}}]}}`)
	f.Fuzz(func(t *testing.T, line string) {
		s, _ := Parse([]byte(line))
		walk(reflect.ValueOf(&s), func(v reflect.Value) {
			if v.Kind() != reflect.String {
				return
			}
			held := v.String()
			unprintable := strings.ContainsFunc(held, func(r rune) bool { return !unicode.IsGraphic(r) })
			if unprintable || !utf8.ValidString(held) || utf8.RuneCountInString(held) > text.MaxText {
				t.Errorf("it holds %q", held)
			}
		})
	})
}
