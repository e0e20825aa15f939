package console

import (
	"mcpgate/internal/admin"
	"mcpgate/internal/audit/event"
	"mcpgate/internal/fleet"
)

const recentEvents = 6

type fleetPage struct {
	admin.Status
	Rows    []fleetRow
	Ready   int
	Served  int
	Traffic *traffic
	Events  []event.Event
}

type fleetRow struct {
	admin.Server
	Spark spark
}

func showFleet(r *request) (err error) {
	var page fleetPage
	if page.Status, err = r.admin.Status(r.ctx, r.operator); err != nil {
		return err
	}
	if page.Traffic, err = r.traffic("./", admin.RollupQuery{Trends: true}); err != nil {
		return err
	}
	if page.Events, err = r.events(""); err != nil {
		return err
	}
	for _, server := range page.Servers {
		page.Rows = append(page.Rows, fleetRow{server, page.Traffic.spark(server.ID)})
		page.Served += server.Tools.Served
		if server.State == fleet.Ready {
			page.Ready++
		}
	}
	return r.show("fleet", "Fleet", page)
}

func (r *request) events(server string) ([]event.Event, error) {
	page, err := r.admin.Events(r.ctx, r.operator, admin.EventQuery{Server: server, Paging: admin.Paging{Limit: recentEvents}})
	return page.Items, err
}

func showSwitch(r *request) error {
	return r.show("switch", "Off switch", admin.SwitchVersion(r.config.Off))
}

func setSwitch(r *request) error {
	in, text := admin.SwitchInput{Reason: r.field("reason"), Seen: r.seen()}, ""
	switch r.field("to") {
	case "off":
		in.Off, text = new(true), "All MCP traffic is off. Every instance refuses calls within five seconds."
	case "on":
		in.Off, text = new(false), "MCP traffic is on again."
	}
	if _, err := r.admin.SetSwitch(r.ctx, r.operator, in); err != nil {
		return err
	}
	return r.done("switch", notice{Text: text})
}
