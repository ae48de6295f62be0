package gpu

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"llmtop/internal/probe/sysfile"
)

// sizeBits bounds a size, so that sums of them cannot overflow.
const sizeBits = 42

// folder is one of sysfs or procfs. A file that cannot be read is empty.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) sub(name string) folder { return folder(f.path(name)) }

func (f folder) process(pid int) folder { return f.sub("proc/" + strconv.Itoa(pid)) }

func (f folder) base() string { return filepath.Base(string(f)) }

func (f folder) has(name string) bool {
	_, err := os.Stat(f.path(name))
	return err == nil
}

func (f folder) bytes(name string) []byte {
	const page = 4096 // the most that a sysfs file holds
	return sysfile.Read(make([]byte, page), f.path(name))
}

func (f folder) text(name string) string {
	var page [4096]byte
	return strings.Trim(string(sysfile.Read(page[:], f.path(name))), " \t\n\x00")
}

// figure is a file's number, divided by unit.
func (f folder) figure(name string, unit float64) *float64 {
	v := figure(f.text(name))
	if v == nil {
		return nil
	}
	return new(*v / unit)
}

func (f folder) size(name string) *int64 {
	v, err := strconv.ParseUint(f.text(name), 10, sizeBits)
	if err != nil {
		return nil
	}
	return new(int64(v))
}

// count reads a counter, which may grow past any size.
func (f folder) count(name string) (uint64, bool) {
	v, err := strconv.ParseUint(f.text(name), 10, 64)
	return v, err == nil
}

func (f folder) glob(pattern string) []folder {
	paths, _ := filepath.Glob(f.path(pattern))
	folders := make([]folder, len(paths))
	for i, path := range paths {
		folders[i] = folder(path)
	}
	return folders
}

// names lists it in no order.
func (f folder) names() ([]string, error) {
	dir, err := os.Open(string(f))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

// pids lists those of its entries that are numbers.
func (f folder) pids() []int {
	names, _ := f.names()
	var pids []int
	for _, name := range names {
		pid, err := strconv.ParseUint(name, 10, 31)
		if err == nil {
			pids = append(pids, int(pid))
		}
	}
	return pids
}

// valueOf finds the rest of the line that starts with key.
func valueOf(text, key string) string {
	for line := range strings.Lines(text) {
		value, found := strings.CutPrefix(line, key)
		if found {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
