package collect

import (
	"cmp"
	"context"

	"llmtop/internal/collect/logbook"
	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

// This file tells of a server that cannot be asked, from its processes and its log.

// inferStatus stands in for the answer of a server that cannot be asked.
func (p *poller) inferStatus(ctx context.Context) sample.Status {
	at := p.location
	var launch engines.Launch
	var load logbook.Load
	if at.Container != nil {
		launch = at.Container.Launch
		load = at.Container.Log.LastLoad()
	}
	if at.Main != nil {
		launch = at.Main.Launch
	}
	loading := !load.Began.IsZero() && load.Done.IsZero()
	status := sample.Status{Health: sample.Ready, Several: launch.Model == ""}
	var files []string
	for _, w := range at.Workers {
		files = append(files, w.Launch.File)
	}
	if at.Main == nil && load.Worker && !load.Ended {
		files = []string{load.File}
	}
	for _, file := range files {
		name := cmp.Or(p.server.names.of(ctx, at, file), shortName(at, file))
		m := sample.Model{Name: name, File: file, Health: sample.Ready}
		if at.Main == nil {
			m.Port = load.WorkerPort
		}
		if loading && file == load.File {
			m.Health = sample.Loading
		}
		status.Models = append(status.Models, m)
	}
	if !status.Several {
		if loading {
			status.Health = sample.Loading
		}
		status.Models = []sample.Model{{Name: launch.Model, Health: status.Health}}
	}
	return status
}
