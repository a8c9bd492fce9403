// Package logins tests OAuth 2, LDAP and the HTTP backend on whole nodes.
package logins
