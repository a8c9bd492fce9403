package admin

import (
	"errors"
	"io"
	"mime"
	"net/http"

	"github.com/warrenmq/warren/internal/definitions"
)

func exportDefinitions(c *call) error {
	if c.path.vhost != "" && c.vhostMissing() {
		return badRequest("vhost_not_found")
	}
	if name := c.query.Get("download"); name != "" {
		c.response.writer.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
	return reply(c.response, http.StatusOK, definitions.Export(c.broker, c.path.vhost, c.options.Version))
}

func importDefinitions(c *call) error {
	if c.path.vhost != "" && c.vhostMissing() {
		return errVHostNotFound
	}
	if err := limitBody(c, definitions.MaxBytes); err != nil {
		return err
	}
	data, err := readUpload(c.request)
	if err != nil {
		return bodyError(err)
	}
	err = definitions.Import(c.broker, data, c.path.vhost, c.options.Logger)
	if _, refused := errors.AsType[definitions.RefusedError](err); refused {
		return badRequest(err.Error())
	} else if err != nil {
		return err
	}
	return c.response.noContent()
}

// readUpload returns the field "file" of a multipart form, or else the whole body.
func readUpload(r *http.Request) ([]byte, error) {
	form, err := r.MultipartReader()
	if err != nil {
		return io.ReadAll(r.Body)
	}
	for {
		part, err := form.NextPart()
		if err == io.EOF {
			return nil, errors.New(`the form has no field "file"`)
		} else if err != nil {
			return nil, err
		}
		if part.FormName() == "file" {
			return io.ReadAll(part)
		}
	}
}
