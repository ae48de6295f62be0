//go:build linux

package footprint

import (
	"fmt"
	"net/http"
	"testing"

	"llmtop/test/lab"
)

// BenchmarkFiftyContainers has a busy server in one container, and 50 others beside it.
func BenchmarkFiftyContainers(b *testing.B) {
	if !lab.Isolated(b) {
		return
	}
	crowd(b)
	d := lab.StartDocker(b)
	for i := range 50 {
		d.Run(b, fmt.Sprint("other", i), []string{"--network", "none"}, "/bin/busybox", "sleep", "3600")
	}
	d.Run(b, "llm", append(lab.Limit(1000), "--network", "host"), lab.Llama9222.Path(b), "-m", lab.Small.Path(b), "-t", "1", "--metrics", "-c", "32768")
	server := &lab.Client{URL: "http://127.0.0.1:8080"}
	lab.Until(b, "the server", func() bool {
		status, _ := server.Get(b, "/health")
		return status == http.StatusOK
	})
	server.Generate(b, lab.Request{Tokens: 30000})
	user := newUser(b)
	user.Env = append(user.Env, "DOCKER_HOST="+d.Host)
	compare(b, open(b, user.Command(b), "busy"))
}
