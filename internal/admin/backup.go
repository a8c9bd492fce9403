package admin

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/warrenmq/warren/internal/backup"
)

// streamTimeout bounds each step of a backup or a restore, which as a whole take as long as they take.
const streamTimeout = 5 * time.Minute

// patientStream is a request's body and its response, with deadlines that move.
type patientStream struct {
	*call
	written bool
}

func (s *patientStream) extend() {
	control, deadline := http.NewResponseController(s.response.writer), time.Now().Add(streamTimeout)
	_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline) // Not every writer has them.
}

func (s *patientStream) Read(dst []byte) (int, error) {
	s.extend()
	return s.request.Body.Read(dst)
}

func (s *patientStream) Write(src []byte) (int, error) {
	if s.extend(); !s.written {
		s.written = true
		s.response.writer.Header().Set("Content-Type", "application/octet-stream")
	}
	return s.response.writer.Write(src)
}

func (c *call) scope(prefix string) backup.Scope {
	return backup.Scope{VHost: c.query.Get(prefix + "vhost"), Queue: c.query.Get(prefix + "queue")}
}

func writeBackup(c *call) error {
	stream := &patientStream{call: c}
	summary, err := backup.Write(c.broker, c.options.Version, stream, c.scope(""), c.query.Get("partial") == "true")
	if _, invalid := errors.AsType[backup.InvalidError](err); invalid {
		return badRequest(err.Error())
	} else if err == nil {
		c.options.Logger.Info("made a backup", "client", c.request.RemoteAddr, "user", c.rights.principal.Name, "queues", summary.Queues, "messages", summary.Messages)
	} else if stream.written {
		c.options.Logger.Error("a backup failed", "error", err)
		return nil // It is too late for a status. The missing trailer tells the client.
	}
	return err
}

func restoreBackup(c *call) error {
	options := backup.RestoreOptions{Scope: c.scope(""), As: c.scope("to_"), StartLinks: c.query.Get("links") == "true"}
	summary, err := backup.Restore(c.broker, &patientStream{call: c}, options, c.options.Logger)
	if _, invalid := errors.AsType[backup.InvalidError](err); invalid {
		return badRequest(fmt.Sprintf("%v (%d messages were restored)", err, summary.Messages))
	} else if err != nil {
		return err
	}
	return reply(c.response, http.StatusOK, summary)
}
