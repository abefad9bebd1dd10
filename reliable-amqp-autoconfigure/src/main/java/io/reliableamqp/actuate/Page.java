package io.reliableamqp.actuate;

import io.reliableamqp.actuate.Views.Json;
import org.springframework.beans.BeanWrapper;
import org.springframework.beans.BeanWrapperImpl;
import org.springframework.boot.actuate.endpoint.web.WebEndpointResponse;
import org.springframework.core.io.ClassPathResource;
import org.springframework.util.MimeType;
import org.springframework.web.context.request.RequestAttributes;
import org.springframework.web.context.request.RequestContextHolder;

/** What the browser needs. Script and style are files of their own, so that a strict content policy allows them. */
final class Page {

    private Page() {}

    static WebEndpointResponse<Object> part(String name) {
        return switch (name) {
            case "page" -> file("page.html", "text/html");
            case "script" -> file("page.js", "text/javascript");
            case "style" -> file("page.css", "text/css");
            case "csrf" -> new WebEndpointResponse<>(csrf());
            default -> new WebEndpointResponse<>(WebEndpointResponse.STATUS_NOT_FOUND);
        };
    }

    private static WebEndpointResponse<Object> file(String name, String type) {
        return new WebEndpointResponse<>(
                new ClassPathResource(name, Page.class), MimeType.valueOf(type + ";charset=UTF-8"));
    }

    /** Spring Security leaves its token in the servlet request. We do not depend on its classes. */
    private static Json csrf() {
        RequestAttributes request = RequestContextHolder.getRequestAttributes();
        Object token = request == null ? null : request.getAttribute("_csrf", RequestAttributes.SCOPE_REQUEST);
        if (token == null) {
            return new Json();
        }
        BeanWrapper properties = new BeanWrapperImpl(token);
        return new Json()
                .with("header", properties.getPropertyValue("headerName"))
                .with("token", properties.getPropertyValue("token"));
    }
}
