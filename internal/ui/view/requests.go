package view

import (
	"fmt"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
)

// Requests is the third view: who calls, and each request to any server.
type Requests struct {
	*Env
	filter      string
	table       requestTable
	callers     callerTable
	size, panel draw.Rect
}

// NewRequests returns the third view.
func NewRequests(env *Env) *Requests {
	return &Requests{Env: env, table: requestTable{Env: env}, callers: callerTable{Env: env}}
}

// Filter is the words that a request must have to be listed.
func (v *Requests) Filter() string { return v.filter }

// SetFilter narrows the list.
func (v *Requests) SetFilter(filter string) { v.filter = filter }

// Arrange implements View.
func (v *Requests) Arrange(width, height int) {
	v.size = draw.Rect{W: width, H: height}
	servers := map[string]bool{}
	v.table.collect(v.Requests.Len(), func(r *monitor.Request) bool {
		servers[r.ServerID] = true
		return scene.Matches(v.filter, callerName(r), v.serverName(r.ServerID), maybe.Or(r.Model, ""), string(r.State))
	})
	v.panel = v.size
	v.callers.arrange(&v.panel, &v.table)
	heading, rows := listRows(v.panel)
	v.table.arrange(heading, rows, len(servers) > 1)
}

// View implements View.
func (v *Requests) View() string {
	c := v.Canvas
	c.Reset(v.size.W, v.size.H)
	v.callers.draw(c)
	var flying draw.Line
	if n := v.Requests.InFlight(); n > 0 {
		flying = headline(fmt.Sprint(n), " in flight")
	}
	room := c.Panel(v.panel, draw.Prompt, "requests", flying, v.table.list.place())
	switch {
	case len(v.table.listed) > 0:
		v.table.draw(c)
		v.table.list.highlight(c)
		selected := v.table.at(v.table.list.at).Shared
		if len(selected.Notes) > 0 {
			c.Write(v.panel.Row(v.panel.H-1).Inset(1, 0), draw.Padded(draw.Say(draw.Warn, selected.Notes[0].Message)))
		}
	case v.filter != "":
		c.Centre(room, draw.Say(draw.Plain, "No request matches "+v.filter+"."))
	default:
		c.Centre(room, draw.Say(draw.Dim, "No request yet. Each one shows here as it comes."))
	}
	return c.Render(v.Theme)
}

// Actions implements View.
func (v *Requests) Actions() []Action {
	if len(v.table.listed) == 0 {
		return nil
	}
	return []Action{v.table.list.moving(v.table.pin), On(KeyOpen, "details", v.open)}
}

func (v *Requests) open() { v.openRequest(v.table.at(v.table.list.at).Whole()) }

// Point implements View.
func (v *Requests) Point(p Pointer) tea.Cmd {
	moved, open := v.table.list.point(p)
	switch {
	case moved:
		v.table.pin()
	case open:
		v.open()
	case p.Wheel != 0 && v.callers.panel.Has(p.X, p.Y):
		v.Zoom(p.Wheel)
	}
	return nil
}
