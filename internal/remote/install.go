package remote

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"llmtop/internal/crash"
)

// installScript takes a size and that many bytes, and puts them in place only
// once they have run as an agent. It is one session, so that a password is asked once.
const installScript = `echo; echo "` + marker + `platform $(uname -sm)"; read n || exit; ` +
	`umask 077; d="$HOME/.local/bin"; t="$d/.llmtop.$$"; ` +
	`fail() { rm -f "$t"; echo "` + marker + `failed: $1"; exit 1; }; ` +
	`mkdir -p "$d" && head -c "$n" >"$t" && [ $(wc -c <"$t") -eq "$n" ] && chmod 700 "$t" || fail "cannot write ~/.local/bin/llmtop there: check its permissions and free space"; ` +
	`"$t" agent </dev/null 2>/dev/null | grep -q "^` + marker + `agent" || fail "the file does not run there as llmtop: name a static build for $(uname -sm) with --from"; ` +
	`mv -f "$t" "$d/llmtop" || fail "cannot replace ~/.local/bin/llmtop there"; exec "$d/llmtop" agent`

const ownPlatform = runtime.GOOS + "/" + runtime.GOARCH

// platform is Go's name for what uname -sm printed.
func platform(uname string) string {
	return strings.NewReplacer(" ", "/", "x86_64", "amd64", "aarch64", "arm64").Replace(strings.ToLower(uname))
}

// install sends the file at from, or this program where that is empty.
func (s *session) install(from string) error {
	_, uname, err := s.greeting()
	if err != nil {
		return err
	}
	if from == "" {
		if platform(uname) != ownPlatform {
			return unfit{fmt.Errorf("it is %s and this llmtop is for %s: name a build for it with --from FILE", platform(uname), ownPlatform)}
		}
		from, err = os.Executable()
		if err != nil {
			return unfit{err}
		}
	}
	f, err := os.Open(from)
	if err != nil {
		return unfit{err}
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		_ = f.Close()
		return unfit{errors.New(from + " is not a program")}
	}
	s.patience = askingLogin // ssh buffers megabytes, which a slow link takes long to drain
	// Where the copy fails, the script says why before it has read all.
	crash.Go(func() {
		defer f.Close()
		_, _ = fmt.Fprintln(s, info.Size())
		_, _ = io.CopyN(s, f, info.Size())
	})
	return nil
}
