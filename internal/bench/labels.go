package bench

import (
	"fmt"
	"strings"

	"llmtop/internal/text"
)

const maxLabels = 64

// ParseLabels reads labels written as KEY=VALUE. Runs are shared, so secrets in them are masked.
func ParseLabels(given []string) (map[string]string, error) {
	if len(given) > maxLabels {
		return nil, fmt.Errorf("there are over %d labels, the limit", maxLabels)
	}
	labels := map[string]string{}
	for _, label := range given {
		key, value, ok := strings.Cut(label, "=")
		key = text.Clean(key)
		if !ok || key == "" {
			return nil, fmt.Errorf("--label %q needs a key and a value, as in --label branch=main", text.Scrub(label))
		}
		labels[key] = text.Scrub(value)
		namesASecret := strings.HasSuffix(text.Scrub(key+"=x"), "***")
		if namesASecret {
			labels[key] = "***"
		}
	}
	return labels, nil
}
