//go:build external

package clients

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// Each section of the page begins with an example that asserts what it shows, and the introduction has their common lines.
func TestWorkQueueExamples(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/work-queues.md")
	if err != nil {
		t.Fatal(err)
	}
	block := regexp.MustCompile("(?s)```python\n(.*?)```")
	sections := strings.Split(string(page), "\n## ")
	common, broker := block.FindStringSubmatch(sections[0])[1], newTarget(t)
	for _, section := range sections[1:] {
		title, _, _ := strings.Cut(section, "\n")
		example := block.FindStringSubmatch(section)
		if example == nil || !strings.Contains(example[1], "assert ") {
			t.Errorf("%s has no example that asserts", title)
		} else if _, err := broker.run(common+example[1], python, "-"); err != nil {
			t.Errorf("%s: %v", title, err)
		}
	}
}
