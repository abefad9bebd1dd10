package io.reliableamqp.tests.operating;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.ListenerInterceptor;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.SendInterceptor;
import io.reliableamqp.tests.support.App;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.junit.jupiter.api.Test;
import org.springframework.context.annotation.Bean;
import org.springframework.security.access.prepost.PreAuthorize;
import org.springframework.security.authentication.UsernamePasswordAuthenticationToken;
import org.springframework.security.config.annotation.method.configuration.EnableMethodSecurity;
import org.springframework.security.core.context.SecurityContextHolder;
import org.springframework.transaction.support.TransactionTemplate;

class SecurityContextTest extends Scenario {

    @EnableMethodSecurity
    static class Users {
        @Bean
        SendInterceptor stamp() {
            return (exchange, key, message) -> message.getMessageProperties().setHeader("user", user());
        }

        @Bean
        ListenerInterceptor restore() {
            return call -> {
                logIn(call.messages().get(0).getMessageProperties().getHeader("user"));
                try {
                    call.proceed();
                } finally {
                    SecurityContextHolder.clearContext();
                }
            };
        }
    }

    static class Vault {
        private final Queue<String> opened = new ConcurrentLinkedQueue<>();

        @ReliableListener(queue = "${q}")
        @PreAuthorize("authentication.name == 'ann'")
        public void on(String body) {
            opened.add(user());
        }

        public Queue<String> opened() {
            return opened;
        }
    }

    private static String user() {
        return SecurityContextHolder.getContext().getAuthentication().getName();
    }

    private static void logIn(String user) {
        SecurityContextHolder.getContext()
                .setAuthentication(UsernamePasswordAuthenticationToken.authenticated(user, null, List.of()));
    }

    @Test
    void theSendersUserReachesMethodSecurityThroughTheOutbox() {
        App app = closing(
                app(Part.DATABASE).with("reliable-amqp.outbox.enabled=true").start(Users.class, Vault.class));
        closing((AutoCloseable) SecurityContextHolder::clearContext);

        for (String user : List.of("ann", "bob")) {
            logIn(user);
            app.bean(TransactionTemplate.class)
                    .executeWithoutResult(status -> app.template().convertAndSend(queue, user));
        }

        assertThat(wire.take(dlq).getBody()).asString().isEqualTo("bob");
        eventually(() -> assertThat(app.bean(Vault.class).opened()).containsExactly("ann"));
    }
}
