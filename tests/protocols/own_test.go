package protocols

var ownChecks = checks{}
