package child

import (
	"errors"

	"github.com/mattn/go-shellwords"
)

// Split reads a command in shell quoting. It refuses what only a shell could run.
func Split(command string) ([]string, error) {
	parser := shellwords.NewParser()
	args, err := parser.Parse(command)
	switch {
	case err != nil:
		return nil, errors.New("a quote or bracket is left open")
	case parser.Position >= 0:
		return nil, errors.New("it runs without a shell: for pipes and redirections, write sh -c '...'")
	case len(args) == 0:
		return nil, errors.New("it names no program")
	}
	return args, nil
}
