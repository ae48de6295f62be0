package evidence

import (
	"os"
	"path/filepath"
	"testing"

	"llmtop/internal/engines"
	"llmtop/internal/engines/llama"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

// A file is first sought through the server's process, which can die before it is read.
func TestFilesBesideAModelAreSoughtAgainUntilRead(t *testing.T) {
	model, projector := lab.Tiny.Path(t), filepath.Join(t.TempDir(), "eyes.gguf")
	settings, err := llama.PlanSettings(engines.Flags{Args: []string{"--mmproj", projector, "-md", model}})
	lab.Check(t, err)
	r, files := &run{}, filesOf(model, &settings)
	r.seekShape(t.Context(), files, r.pathsOf, nil)
	if shape := r.shapeIn(t.Context(), files); shape == nil || shape.Beside != nil {
		t.Fatalf("with no projector to read: %+v", shape)
	}
	lab.Check(t, os.WriteFile(projector, []byte("12345"), 0o600))
	r.seekShape(t.Context(), files, r.pathsOf, nil)
	beside := r.shapeIn(t.Context(), files).Beside
	if beside == nil || beside.ProjectorBytes != 5 || beside.Draft.Layers != 2 {
		t.Errorf("%+v", beside)
	}
}

// A description has the main process's settings in the subject, and none in the process.
func TestDeathOfALoadingServerHasItsDraftModel(t *testing.T) {
	model := lab.Tiny.Path(t)
	settings, err := llama.PlanSettings(engines.Flags{Args: []string{"-md", model}})
	lab.Check(t, err)
	r := &run{}
	r.seekShape(t.Context(), filesOf(model, &settings), r.pathsOf, nil)
	r.shapeIn(t.Context(), filesOf(model, &settings))
	subject := sample.Subject{Settings: &settings, Processes: []sample.Process{{File: model}}}
	r.addShapes(t.Context(), &subject, true)
	if subject.Shape == nil || subject.Shape.Beside == nil || subject.Shape.Beside.Draft.Layers != 2 {
		t.Errorf("%+v", subject.Shape)
	}
}
