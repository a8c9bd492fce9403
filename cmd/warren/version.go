package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// A release sets these with -ldflags "-X main.version=1.2.3 -X main.commit=abc123".
var version, commit string

// sourceVersion stands in when the build has neither a flag nor a tag.
const sourceVersion = "0.1.0"

type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func currentBuild() build {
	info, _ := debug.ReadBuildInfo()
	return describeBuild(version, commit, cmp.Or(info, &debug.BuildInfo{}))
}

func describeBuild(version, commit string, info *debug.BuildInfo) build {
	var tag, revision, dirty string
	if v := info.Main.Version; strings.HasPrefix(v, "v") && !strings.HasPrefix(v, "v0.0.0-") {
		tag = v[1:]
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			revision = fmt.Sprintf("%.12s", setting.Value)
		} else if setting.Key == "vcs.modified" && setting.Value == "true" {
			dirty = "-dirty"
		}
	}
	return build{cmp.Or(version, tag, sourceVersion), cmp.Or(commit, revision+dirty, "unknown"), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
}

func newVersionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{Use: "version", Short: "Print this program's version, commit and Go version", Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		b := currentBuild()
		if asJSON {
			return json.NewEncoder(cmd.OutOrStdout()).Encode(b)
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "warren %s (commit %s, %s, %s)\n", b.Version, b.Commit, b.Go, b.Platform)
		return err
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
