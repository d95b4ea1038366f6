// Starts `vsm lsp`, and shows its score in the status bar. All else is the server's work.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

async function activate(context) {
  const scores = new Map();
  const status = vscode.window.createStatusBarItem(vscode.StatusBarAlignment.Right, 100);
  const activeUri = () => vscode.window.activeTextEditor?.document.uri.toString();

  function showScore() {
    status.text = scores.get(activeUri()) ?? "";
    status.text ? status.show() : status.hide();
  }

  async function start() {
    await deactivate();
    const [command, ...args] = vscode.workspace.getConfiguration("vsm").get("command");
    const documentSelector = [{ language: "vsm" }];
    client = new LanguageClient("vsm", "VSM", { command, args }, { documentSelector });
    client.onNotification("$/vsm/score", ({ uri, score }) => {
      scores.set(uri, score);
      showScore();
    });
    await client.start().catch(() =>
      vscode.window.showErrorMessage(
        `Cannot start "${command}". Install mncore-vsm[editor], or set vsm.command.`,
      ),
    );
  }

  // The palette gives no argument, and the server's commands need the file.
  for (const name of ["vsm.schedule", "vsm.setNops"]) {
    const run = () => vscode.commands.executeCommand(name, activeUri());
    context.subscriptions.push(vscode.commands.registerCommand(`${name}File`, run));
  }
  context.subscriptions.push(
    status,
    vscode.window.onDidChangeActiveTextEditor(showScore),
    vscode.workspace.onDidCloseTextDocument(({ uri }) => scores.delete(uri.toString())),
    vscode.workspace.onDidChangeConfiguration((event) => event.affectsConfiguration("vsm") && start()),
  );
  await start();
}

async function deactivate() {
  if (client?.isRunning()) await client.stop();
}

module.exports = { activate, deactivate };
