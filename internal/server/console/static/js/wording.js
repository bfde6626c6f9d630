// The server words its advice for the command line. This names the console's own controls instead.

/** @type {[command: RegExp, control: string][]} */
const controls = [
  [/\brun (?=`millrace (?:verify(?: --repair)?|resync|reset)`(?! with| on))/g, "use "],
  [/`millrace verify --strict` shows how, and --repair/g, "the Verify tab shows how, and “Compare and repair”"],
  [/`millrace verify --repair`/g, "“Compare and repair” in the Verify tab"],
  [/--repair\b/g, "“Compare and repair”"],
  [/`millrace verify`/g, "“Compare” in the Verify tab"],
  [/`millrace resync`/g, "“Resync”"],
  [/`millrace reset`(?! with| on)/g, "“Reset”"],
  [/run `millrace set TASK source\.tables=\.\.\.`/g, "change source.tables in the Edit tab"],
  [/`millrace bad-rows`/g, "the Bad rows tab"],
  [/`millrace logs(?: --level \w+)?`/g, "the Logs tab"],
  [/`millrace failovers`/g, "the Failover tab"],
  [/with `millrace status`/g, "in the task's state"],
  [/run the same command again/g, "cut over again"],
  [/plain `millrace cutover` prints/g, "“Show the SQL” gives"],
  [/(?<=the user and the password) in the URL|(?<=^the (?:start|end)) \(-[se]\)/g, ""],
  [/start from `millrace init`|millrace init writes an example/g, "the form's fields write a file"],
  [/without --reverse/g, "without a way back"],
  [/repeat the command with --reverse/g, "repeat the cut-over with a way back"],
  [/^verify --tables\b|(?<=check )--tables\b/g, "Tables"],
  [/^task file:(\d+)/g, "Task file, line $1"],
];

/** @param {string} text */
export const inConsoleTerms = (text) =>
  controls.reduce((all, [command, control]) => all.replace(command, control), text);
