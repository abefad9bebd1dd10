package io.reliableamqp.test;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;

class SandboxTest {

    static final class Owner {
        public static void main(String[] arguments) throws Exception {
            Sandbox sandbox = new Sandbox("owner", "");
            ServerProcess server = new ServerProcess("sleep", sandbox);
            server.launch(List.of("sleep", "300"));
            server.freeze();
            System.out.println(sandbox.folder());
            System.in.read();
        }
    }

    @Test
    void nothingOutlivesAnOwnerThatIsKilled() throws Exception {
        String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
        Process owner =
                new ProcessBuilder(java, "-cp", System.getProperty("java.class.path"), Owner.class.getName()).start();
        try {
            Path folder = Path.of(owner.inputReader().readLine());
            List<ProcessHandle> started = owner.descendants().toList();
            assertThat(folder).isDirectory();
            assertThat(started)
                    .anyMatch(process -> process.info().command().orElse("").endsWith("sleep"));

            owner.destroyForcibly();

            await().atMost(Support.SERVER_TIMEOUT)
                    .until(() -> Files.notExists(folder) && started.stream().allMatch(Sandbox::hasEnded));
        } finally {
            owner.destroyForcibly();
        }
    }

    @Test
    void aServerThatDoesNotStartIsReportedWithItsLog() {
        try (Sandbox sandbox = new Sandbox("broken", "")) {
            ServerProcess server = new ServerProcess("Broken", sandbox);
            server.launch(List.of("sh", "-c", "echo no such setting; exit 1"));

            assertThatThrownBy(() -> server.awaitReady(() -> false))
                    .hasMessageContainingAll("Broken did not start", "no such setting");
        }
    }
}
