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

func showFleet(v *visit) (err error) {
	var page fleetPage
	if page.Status, err = v.admin.Status(v.ctx, v.operator); err != nil {
		return err
	}
	if page.Traffic, err = v.traffic("./", admin.RollupQuery{Detail: true}); err != nil {
		return err
	}
	if page.Events, err = v.events(""); err != nil {
		return err
	}
	for _, server := range page.Servers {
		page.Rows = append(page.Rows, fleetRow{server, page.Traffic.spark(server.ID)})
		page.Served += server.Tools.Served
		if server.State == fleet.Ready {
			page.Ready++
		}
	}
	return v.show("fleet", "Fleet", page)
}

func (v *visit) events(server string) ([]event.Event, error) {
	page, err := v.admin.Events(v.ctx, v.operator, admin.EventQuery{Server: server, Paging: admin.Paging{Limit: recentEvents}})
	return page.Items, err
}

func showSwitch(v *visit) error { return v.show("switch", "Off switch", nil) }

func setSwitch(v *visit) error {
	in, text := admin.SwitchInput{Reason: v.field("reason")}, ""
	switch v.field("to") {
	case "off":
		in.Off, text = new(true), "All MCP traffic is off. Every instance refuses calls within five seconds."
	case "on":
		in.Off, text = new(false), "MCP traffic is on again."
	}
	if _, err := v.admin.SetSwitch(v.ctx, v.operator, in); err != nil {
		return err
	}
	return v.done("switch", notice{Text: text})
}
