package replay

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync"

	"llmtop/internal/sample/stream"
	"llmtop/internal/state"
	"llmtop/internal/usage"
)

// A cache is two gzip members: the digest as JSON, and its ledger.

const mostCacheBytes = 64 << 20

// build tells this program from any other build of it. The linker puts a hash of
// all its inputs near the start of the file, so that part stands for the whole.
var build = sync.OnceValue(func() string {
	// Unlike its path, this is the running program even after an upgrade has replaced it.
	f, err := os.Open("/proc/self/exe")
	if err != nil {
		path, _ := os.Executable()
		f, err = os.Open(path)
	}
	if err != nil {
		return "unknown"
	}
	defer f.Close()
	hash := sha256.New()
	_, _ = io.CopyN(hash, f, 64<<10) // a short file gives what it has
	return hex.EncodeToString(hash.Sum(nil)[:8])
})

func writeCache(path string, d digest) error {
	head, err := json.Marshal(d)
	if err != nil {
		return err
	}
	ledger, err := d.ledger.MarshalBinary()
	if err != nil {
		return err
	}
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	for _, part := range [][]byte{head, ledger} {
		zip.Reset(&packed)
		_, _ = zip.Write(part) // it writes to memory
		_ = zip.Close()
	}
	return state.WriteFile(path, packed.Bytes())
}

func readCache(path string, wantsLedger bool) (d digest, err error) {
	f, err := os.Open(path)
	if err != nil {
		return d, err
	}
	defer f.Close()
	src := bufio.NewReader(f)
	head, err := readMember(src)
	if err != nil {
		return d, err
	}
	if err := json.Unmarshal(head, &d); err != nil {
		return d, err
	}
	if d.Build != build() {
		return d, errors.New("another build of llmtop made it")
	}
	stream.CleanAll(&d) // a history's folder can be passed around too
	if !wantsLedger {
		return d, nil
	}
	ledger, err := readMember(src)
	if err != nil {
		return d, err
	}
	d.ledger = &usage.Ledger{}
	return d, d.ledger.UnmarshalBinary(ledger)
}

func readMember(src *bufio.Reader) ([]byte, error) {
	zip, err := gzip.NewReader(src)
	if err != nil {
		return nil, err
	}
	zip.Multistream(false)
	return io.ReadAll(io.LimitReader(zip, mostCacheBytes))
}
