package rabbitctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/warrenmq/warren/internal/admin"
)

// listing is a command that prints a table, whose columns are fields of the API.
type listing struct {
	// banner and route have VHOST for the virtual host.
	banner, route, columns string
	// renamed has the API's field for a column, where that differs.
	renamed map[string]string
}

var listCommands = map[string]command{
	"list_users":       {run: listing{"Listing users", "users", "user tags", map[string]string{"user": "name"}}.run},
	"list_vhosts":      {most: many, run: listing{"Listing vhosts", "vhosts", "name", nil}.run},
	"list_permissions": {run: listing{`Listing permissions for vhost "VHOST"`, "vhosts/VHOST/permissions", "user configure write read", nil}.run},
	"list_policies":    {run: listing{`Listing policies for vhost "VHOST"`, "policies/VHOST", "vhost name pattern apply-to definition priority", nil}.run},
	"list_queues":      {most: many, run: listing{"Listing queues for vhost VHOST", "queues/VHOST", "name messages", nil}.run},
	"list_exchanges":   {most: many, run: listing{"Listing exchanges for vhost VHOST", "exchanges/VHOST", "name type", nil}.run},
	"list_connections": {most: many, run: listing{"Listing connections", "connections", "user peer_host peer_port state", nil}.run},
}

func (l listing) run(c *call) error {
	c.announce("%s", strings.ReplaceAll(l.banner, "VHOST", c.vhost))
	path, columns := strings.Split(l.route, "/"), strings.Fields(l.columns)
	if at := slices.Index(path, "VHOST"); at >= 0 {
		path[at] = c.vhost
	}
	if len(c.args) > 0 {
		columns = strings.FieldsFunc(strings.Join(c.args, ","), func(r rune) bool { return r == ',' })
	}
	found, err := admin.Get[[]object](c.ctx, c.client, path...)
	if err != nil {
		return err
	}
	rows, err := l.project(found, columns)
	if err != nil {
		return err
	}
	if c.formatter == "json" {
		return json.NewEncoder(c.Out).Encode(rows)
	}
	c.printTable(rows, columns)
	return nil
}

// project refuses a column that no row has, so that a script never reads a blank as a figure.
func (l listing) project(found []object, columns []string) ([]object, error) {
	rows := make([]object, len(found))
	for i := range rows {
		rows[i] = object{}
	}
	for _, column := range columns {
		field, isKnown := cmp.Or(l.renamed[column], column), len(found) == 0
		for i, source := range found {
			rows[i][column] = source[field]
			isKnown = isKnown || source[field] != nil
		}
		if !isKnown {
			return nil, &failure{exitUsage, fmt.Sprintf("Warren has no %s for these", column)}
		}
	}
	return rows, nil
}

func (c *call) printTable(rows []object, columns []string) {
	if len(rows) > 0 && !c.silent && !c.noHeaders {
		c.say("%s", strings.Join(columns, "\t"))
	}
	for _, row := range rows {
		cells := make([]string, len(columns))
		for i, column := range columns {
			cells[i] = cellOf(row[column])
		}
		c.say("%s", strings.Join(cells, "\t"))
	}
}

// cellOf keeps a name from adding a cell or a row, or from driving the terminal.
func cellOf(value json.RawMessage) string {
	var text string
	var texts []string
	switch {
	case json.Unmarshal(value, &text) == nil:
	case json.Unmarshal(value, &texts) == nil:
		text = "[" + strings.Join(texts, ", ") + "]"
	default:
		text = string(value)
	}
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}
