package admin

import (
	"net/http"
	"slices"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
)

// Identity is the answer of whoami.
type Identity struct {
	Name     definitions.Text `json:"name"`
	Tags     definitions.Tags `json:"tags"`
	Internal bool             `json:"is_internal_user"`
	// SessionMinutes is how long the web UI keeps a login, if that is limited.
	SessionMinutes int `json:"login_session_timeout,omitempty"`
}

func whoami(c *call) error {
	p := c.rights.principal
	// Each request has a password, so the one with which the web UI and other tools begin stands for their login.
	c.options.Logger.Info("logged in to the API", "client", c.request.RemoteAddr, "user", p.Name)
	return reply(c.response, http.StatusOK, Identity{definitions.Text(p.Name), p.Tags(), p.IsStored(), c.options.SessionMinutes})
}

func listUsers(c *call) error {
	return replyWithAll(c, meta.KindUser, func(*meta.User) bool { return true }, definitions.UserOf)
}

func listUsersWithoutPermissions(c *call) error {
	permitted := map[string]bool{}
	for _, entity := range c.broker.Definitions.List(meta.KindPermission) {
		permitted[entity.(*meta.Permission).User] = true
	}
	return replyWithAll(c, meta.KindUser, func(u *meta.User) bool { return !permitted[u.Name] }, definitions.UserOf)
}

func getUser(c *call) error { return replyWith(c, meta.UserKey(c.path.user), definitions.UserOf) }

// putUser keeps an existing user's limits. As in RabbitMQ, a body with no password clears the password.
func putUser(c *call) error {
	entry, err := readObject[definitions.User](c)
	if err != nil {
		return err
	}
	if entry.Tags == nil {
		return badRequest("tags_not_present")
	}
	entry.Name = definitions.Text(c.path.user)
	user, err := entry.Entity()
	if err != nil {
		return badRequest(err.Error())
	}
	if !slices.Contains(user.Tags, tagAdministrator) {
		if err = checkAnotherAdministrator(c); err != nil {
			return err
		}
	}
	return c.response.answerPut(define(c, user, func(present meta.Entity) { user.Limits = present.(*meta.User).Limits }))
}

func deleteUser(c *call) error {
	if err := checkAnotherAdministrator(c); err != nil {
		return err
	}
	return undefine(c, meta.UserKey(c.path.user))
}

// checkAnotherAdministrator keeps the last administrator from locking everybody out by a change to their own account.
func checkAnotherAdministrator(c *call) error {
	self := c.rights.principal
	isAnother := func(entity meta.Entity) bool {
		u := entity.(*meta.User)
		return u.Name != self.Name && slices.Contains(u.Tags, tagAdministrator)
	}
	if !self.IsStored() || self.Name != c.path.user || slices.ContainsFunc(c.broker.Definitions.List(meta.KindUser), isAnother) {
		return nil
	}
	return badRequest("You are the only administrator. Give another user that tag first.")
}

func deleteUsers(c *call) error {
	body, err := readObject[struct {
		Users []definitions.Text `json:"users"`
	}](c, "users")
	if err != nil {
		return err
	}
	for _, name := range body.Users {
		if _, err = c.broker.Definitions.Undefine(meta.UserKey(string(name))); err != nil {
			return err
		}
	}
	return c.response.noContent()
}
