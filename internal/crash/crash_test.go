package crash_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"llmtop/internal/crash"
)

func TestCleanUpRunsAndThePanicGoesOn(t *testing.T) {
	cleaned := false
	defer crash.Before(func() { cleaned = true })()
	defer func() {
		if cause := recover(); cause != "fault" || !cleaned {
			t.Errorf("cause %v, cleaned %v", cause, cleaned)
		}
	}()
	defer crash.Guard()
	panic("fault")
}

func TestEveryGoroutineIsGuarded(t *testing.T) {
	files, seen := token.NewFileSet(), 0
	check := func(n ast.Node) bool {
		var started ast.Expr
		switch n := n.(type) {
		case *ast.GoStmt:
			started = n.Call.Fun
		case *ast.CallExpr:
			if name := types.ExprString(n.Fun); strings.HasSuffix(name, ".Go") && name != "crash.Go" {
				started = n.Args[0]
			}
		}
		if started != nil {
			if seen++; !guarded(started) {
				t.Errorf("%s: start it with crash.Go, or as a func that begins with defer crash.Guard()", files.Position(n.Pos()))
			}
		}
		return true
	}
	for _, root := range []string{"../../cmd", "../../internal"} {
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
			if err == nil {
				ast.Inspect(file, check)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if seen == 0 {
		t.Error("no goroutine was found")
	}
}

func guarded(started ast.Expr) bool {
	literal, ok := started.(*ast.FuncLit)
	if !ok || len(literal.Body.List) == 0 {
		return false
	}
	first, ok := literal.Body.List[0].(*ast.DeferStmt)
	return ok && strings.TrimPrefix(types.ExprString(first.Call.Fun), "crash.") == "Guard"
}
