package gguf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// ReadBeside reads what is loaded with a model; nil for no files. placesOf lists
// where a path of the server's can be tried from here, the likeliest first.
func ReadBeside(files *sample.Files, placesOf func(path string) []string) (*sample.Beside, error) {
	if files == nil {
		return nil, nil
	}
	var beside sample.Beside
	for _, path := range files.Paths() {
		place, bytes, err := locate(placesOf(path))
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", text.Clean(path), err)
		}
		switch path {
		case files.Projector:
			beside.ProjectorBytes = bytes
		case files.Draft:
			beside.Draft = new(Read(place))
			if beside.Draft.Problem != "" {
				return nil, fmt.Errorf("the draft model %s: %s", text.Clean(path), beside.Draft.Problem)
			}
		default:
			beside.AdapterBytes += bytes
		}
	}
	return &beside, nil
}

// locate gives the first of the places that has a file, and its size.
func locate(places []string) (place string, bytes int64, problem error) {
	problem = fs.ErrNotExist
	for _, place := range places {
		info, err := os.Stat(place)
		switch {
		case err != nil:
			problem = errors.Unwrap(err)
		case !info.Mode().IsRegular():
			problem = errors.New("it is not a file")
		default:
			return place, info.Size(), nil
		}
	}
	return "", 0, problem
}
